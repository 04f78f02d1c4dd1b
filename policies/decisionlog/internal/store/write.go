package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// PerPod is how many entries are kept for one pod.
	PerPod = 1000

	pageSize = 4096
	// trimStep bounds what one transaction deletes for age or size, and so how long a denial waits behind it.
	trimStep = 32
)

// Entry is an event with the values that it is found by.
type Entry struct {
	ID                         string
	Time                       time.Time
	At, Namespace, Pod, Action string
	// Rules pairs a rule's id with what it did.
	Rules [][2]string
	Event []byte
}

// Writer adds entries to the store in Dir, which it opens when it must. It is for one goroutine.
type Writer struct {
	Dir string
	// MaxBytes bounds the database and its journal together.
	MaxBytes int64
	MaxAge   time.Duration
	// MovedAside is told the new name of an unusable store.
	MovedAside func(name string, cause error)
	// DeletedMarked, if set, is told the positions of the deleted entries that had the rule Mark.
	Mark          string
	DeletedMarked func(positions []int64)

	// marked holds those of the transaction under way.
	marked []int64
	db     *sql.DB
	file   os.FileInfo
	// statements are prepared once: parsing them costs more than running them.
	statements map[string]*sql.Stmt
}

func (w *Writer) path() string { return filepath.Join(w.Dir, File) }

// journalBytes is the part of MaxBytes that is left to the write-ahead log.
func (w *Writer) journalBytes() int64 { return min(w.MaxBytes/2, 8<<20) }

// BatchBytes is how much should be given to one call of Add, for the journal to stay in its share.
func (w *Writer) BatchBytes() int { return int(w.journalBytes() / 16) }

// Add commits all entries or none.
func (w *Writer) Add(entries []Entry) error {
	return w.update(func(tx *sql.Tx) error {
		pods, added := map[[2]string]bool{}, 0
		for _, e := range entries {
			added += len(e.Event)
			var rules strings.Builder
			for _, rule := range e.Rules {
				rules.WriteString(ruleKey(rule[0], rule[1]))
			}
			if _, err := tx.Stmt(w.statements[insertEvent]).Exec(e.ID, e.Time.UnixMicro(), e.At, e.Namespace, e.Pod, e.Action, rules.String()); err != nil {
				return err
			}
			if _, err := tx.Stmt(w.statements[insertBody]).Exec(string(e.Event)); err != nil {
				return err
			}
			if e.Pod != "" {
				pods[[2]string{e.Pod, e.Namespace}] = true
			}
		}
		for pod := range pods {
			if _, err := w.delete(tx, capPod, pod[0], pod[1], PerPod); err != nil {
				return err
			}
		}
		// Enough steps to make room at the cost of the smallest entries, and no more: a lowered bound is Trim's work.
		for range added/512 + trimStep {
			if deleted, err := w.evict(tx, 4); err != nil || deleted == 0 {
				return err
			}
		}
		return nil
	})
}

// Trim takes one short step towards the bounds. It returns when the next is due:
// at once, when the oldest entry expires, or the zero time if there is none.
func (w *Writer) Trim(now time.Time) (next time.Time, err error) {
	err = w.update(func(tx *sql.Tx) error {
		expired, err := w.delete(tx, expire, now.Add(-w.MaxAge).UnixMicro(), trimStep)
		if err != nil {
			return err
		}
		evicted, err := w.evict(tx, trimStep)
		if err != nil {
			return err
		}
		var pages, free int64
		var oldest sql.NullInt64
		if err := tx.QueryRow(`SELECT page_count, freelist_count, (SELECT min(time) FROM events) FROM pragma_page_count, pragma_freelist_count`).Scan(&pages, &free, &oldest); err != nil {
			return err
		}
		excess := min(free, pages-(w.MaxBytes-w.journalBytes())/pageSize, trimStep)
		for range excess {
			if _, err := tx.Exec(`PRAGMA incremental_vacuum(1)`); err != nil {
				return err
			}
		}
		switch {
		case expired == trimStep || evicted > 0 || excess > 0:
			next = now
		case oldest.Valid:
			next = time.UnixMicro(oldest.Int64).Add(w.MaxAge)
		}
		return nil
	})
	if err == nil && !next.Equal(now) {
		// The file shrinks only when the journal is folded into it.
		_, err = w.db.Exec(`PRAGMA wal_checkpoint(passive)`)
	}
	return next, err
}

// evict deletes up to n of the oldest entries if the database is over its share.
func (w *Writer) evict(tx *sql.Tx, n int) (int64, error) {
	var pages, free int64
	if err := errors.Join(tx.QueryRow(`PRAGMA page_count`).Scan(&pages), tx.QueryRow(`PRAGMA freelist_count`).Scan(&free)); err != nil {
		return 0, err
	}
	if (pages-free)*pageSize <= w.MaxBytes-w.journalBytes()-2*int64(w.BatchBytes()) {
		return 0, nil
	}
	return w.delete(tx, deleteOldest, n)
}

const (
	insertEvent  = `INSERT INTO events (id, time, at, namespace, pod, action, rules) VALUES (?, ?, ?, ?, ?, ?, ?)`
	insertBody   = `INSERT INTO bodies VALUES (last_insert_rowid(), ?)`
	capPod       = `DELETE FROM events WHERE seq IN (SELECT seq FROM events WHERE pod = ? AND namespace = ? ORDER BY seq DESC LIMIT -1 OFFSET ?) RETURNING seq, rules`
	expire       = `DELETE FROM events WHERE seq IN (SELECT seq FROM events WHERE time <= ? LIMIT ?) RETURNING seq, rules`
	deleteOldest = `DELETE FROM events WHERE seq IN (SELECT seq FROM events ORDER BY seq LIMIT ?) RETURNING seq, rules`
)

// delete runs one of the statements that delete, and returns how many entries went.
func (w *Writer) delete(tx *sql.Tx, statement string, args ...any) (deleted int64, err error) {
	rows, err := tx.Stmt(w.statements[statement]).Query(args...)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for ; rows.Next(); deleted++ {
		var position int64
		var rules string
		if err := rows.Scan(&position, &rules); err != nil {
			return 0, err
		}
		if strings.Contains(rules, ruleKey(w.Mark, "")) {
			w.marked = append(w.marked, position)
		}
	}
	return deleted, rows.Err()
}

// update runs change in a transaction. If the store proves unusable, it does so again in a new one.
func (w *Writer) update(change func(*sql.Tx) error) error {
	try := func() error {
		if err := w.open(); err != nil {
			return err
		}
		w.marked = nil
		return transact(w.db, change)
	}
	err := try()
	if Unusable(err) {
		if err = w.Discard(w.file, err); err == nil {
			err = try()
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", w.path(), err)
	}
	if len(w.marked) > 0 && w.DeletedMarked != nil {
		w.DeletedMarked(w.marked)
	}
	return nil
}

func transact(db *sql.DB, change func(*sql.Tx) error) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	if err := change(tx); err != nil {
		_ = tx.Rollback() // After some errors SQLite has already rolled back.
		return err
	}
	return tx.Commit()
}

// Discard moves aside the file that was found unusable, unless it has already been replaced.
func (w *Writer) Discard(file os.FileInfo, cause error) error {
	if !w.current(file) {
		return nil
	}
	_ = w.Close() // It is known to be broken.
	name, err := moveAside(w.path(), cause)
	if err == nil && w.MovedAside != nil {
		w.MovedAside(name, cause)
	}
	return err
}

// current reports whether file still has the store's name.
func (w *Writer) current(file os.FileInfo) bool {
	named, err := os.Stat(w.path())
	return err == nil && os.SameFile(file, named)
}

func (w *Writer) open() (err error) {
	if w.db != nil && w.current(w.file) {
		return nil
	}
	_ = w.Close() // What it has open is no longer the store.
	if err := os.MkdirAll(w.Dir, 0o700); err != nil {
		return err
	}
	// SQLite would let everyone read it. Only a new file may be opened here, as closing
	// any descriptor of a file drops the locks that this process holds on it.
	if file, err := os.OpenFile(w.path(), os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600); err == nil {
		_ = file.Close()
	} else if !errors.Is(err, os.ErrExist) {
		return err
	}
	if w.file, err = os.Stat(w.path()); err != nil {
		return err
	}
	if !w.file.Mode().IsRegular() {
		return ErrDamaged
	}
	if w.db, err = connect(w.path(), fmt.Sprintf(
		"_txlock=immediate&_pragma=synchronous(normal)&_pragma=wal_autocheckpoint(%d)&_pragma=journal_size_limit(%d)",
		w.journalBytes()/4/pageSize, w.journalBytes()/2)); err != nil {
		return err
	}
	// SQLite does not wait for the lock that a change of journal mode needs.
	for range 100 {
		if err = w.prepare(); code(err) != sqlite3.SQLITE_BUSY {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	if err != nil {
		_ = w.Close()
	}
	return err
}

func (w *Writer) prepare() error {
	// Look before changing anything, as the file may not be ours to change.
	tx, err := w.db.BeginTx(context.Background(), &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	_, err = hasSchema(context.Background(), tx)
	if err := errors.Join(err, tx.Rollback()); err != nil {
		return err
	}
	if _, err := w.db.Exec(`PRAGMA auto_vacuum = incremental; PRAGMA journal_mode = wal`); err != nil {
		return err
	}
	if err := transact(w.db, func(tx *sql.Tx) error {
		if exists, err := hasSchema(context.Background(), tx); exists || err != nil {
			return err
		}
		// Numbering starts at the clock, so that a follower's position in a replaced store lies before this one's entries.
		_, err := tx.Exec(fmt.Sprintf(`%s INSERT INTO sqlite_sequence VALUES ('events', %d); PRAGMA user_version = %d`, schema, time.Now().UnixMicro(), Format))
		return err
	}); err != nil {
		return err
	}
	w.statements = map[string]*sql.Stmt{}
	for _, statement := range []string{insertEvent, insertBody, capPod, expire, deleteOldest} {
		if w.statements[statement], err = w.db.Prepare(statement); err != nil {
			return err
		}
	}
	return nil
}

// Close releases the store. A later call opens it again.
func (w *Writer) Close() error {
	db := w.db
	w.db = nil
	if db == nil {
		return nil
	}
	return db.Close()
}
