package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	sqlite3 "modernc.org/sqlite/lib"
)

// Query chooses entries. A field that is zero matches all, but for Limit and MaxBytes.
type Query struct {
	ID, At, Namespace, Pod, Rule, Action string
	// NotAt leaves out the entries with that At.
	NotAt        string
	Since, Until time.Time
	// Before and After are exclusive positions.
	Before, After int64
	// Oldest starts from the oldest match, not the newest.
	Oldest bool
	// Reading stops at Limit entries, or once it has MaxBytes.
	Limit    int64
	MaxBytes int
}

// Result is the events that matched, in the order asked for.
type Result struct {
	Events [][]byte
	// Next is the position of the last event if more match, and otherwise 0.
	Next int64
	// Head is the position of the newest entry ever added, matching or not.
	Head int64
}

// ruleKey is how a rule appears in the rules column. With no action, it is a prefix of each of the rule's keys.
func ruleKey(rule, action string) string { return "\n" + rule + "\t" + action }

// Read answers q from the store in dir, which it does not change. It holds nothing open afterwards.
func Read(ctx context.Context, dir string, q Query) (Result, error) {
	path := filepath.Join(dir, File)
	if _, err := os.Stat(path); err != nil {
		return Result{}, err
	}
	result, err := read(ctx, path, "mode=ro", q)
	if c := code(err); c == sqlite3.SQLITE_READONLY || c == sqlite3.SQLITE_CANTOPEN || c == sqlite3.SQLITE_IOERR {
		// A reader must create the journal's index, which a full or read-only disk refuses.
		// With nothing in the journal, the database alone is complete.
		if journal, statErr := os.Stat(path + "-wal"); errors.Is(statErr, fs.ErrNotExist) || statErr == nil && journal.Size() == 0 {
			result, err = read(ctx, path, "mode=ro&immutable=1", q)
		}
	}
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", path, err)
	}
	return result, nil
}

func read(ctx context.Context, path, options string, q Query) (result Result, err error) {
	db, err := connect(path, options)
	if err != nil {
		return result, err
	}
	defer db.Close()
	err = transact(db, func(tx *sql.Tx) error {
		if exists, err := hasSchema(ctx, tx); !exists {
			return err
		}
		if err := tx.QueryRowContext(ctx, `SELECT coalesce(max(seq), 0) FROM sqlite_sequence`).Scan(&result.Head); err != nil {
			return err
		}
		positions, err := q.positions(ctx, tx)
		if err != nil {
			return err
		}
		body, err := tx.PrepareContext(ctx, `SELECT event FROM bodies WHERE seq = ?`)
		if err != nil {
			return err
		}
		defer body.Close()
		size := 0
		for i, position := range positions {
			if i > 0 && (int64(i) == q.Limit || size >= q.MaxBytes) {
				result.Next = positions[i-1]
				break
			}
			var event []byte
			if err := body.QueryRow(position).Scan(&event); errors.Is(err, sql.ErrNoRows) {
				return ErrDamaged
			} else if err != nil {
				return err
			}
			result.Events = append(result.Events, event)
			size += len(event)
		}
		return nil
	})
	return result, err
}

// Verify reads the whole store in dir, to find damage in pages that no write would reach.
func Verify(ctx context.Context, dir string) error {
	db, err := connect(filepath.Join(dir, File), "mode=ro")
	if err != nil {
		return err
	}
	defer db.Close()
	var verdict string
	if err := db.QueryRowContext(ctx, `PRAGMA quick_check(1)`).Scan(&verdict); err != nil || verdict == "ok" {
		return err
	}
	return fmt.Errorf("%w: %s", ErrDamaged, verdict)
}

// positions returns one match more than the limit, if there is one.
func (q Query) positions(ctx context.Context, tx *sql.Tx) ([]int64, error) {
	conditions, args := []string{"true"}, []any{}
	where := func(wanted bool, condition string, arg any) {
		if wanted {
			conditions, args = append(conditions, condition), append(args, arg)
		}
	}
	where(q.ID != "", "id = ?", q.ID)
	where(q.Pod != "", "pod = ?", q.Pod)
	where(q.Namespace != "", "namespace = ?", q.Namespace)
	where(q.At != "", "at = ?", q.At)
	where(q.Action != "" && q.Rule == "", "action = ?", q.Action)
	// The plus keeps SQLite from the index by time, whose matches it would have to sort.
	where(!q.Since.IsZero(), "+time >= ?", q.Since.UnixMicro())
	where(!q.Until.IsZero(), "+time <= ?", q.Until.UnixMicro())
	where(q.NotAt != "", "at != ?", q.NotAt)
	where(q.Rule != "", "rules != '' AND instr(rules, ?)", ruleKey(q.Rule, q.Action))
	where(q.Before != 0, "seq < ?", q.Before)
	where(q.After != 0, "seq > ?", q.After)
	order := "DESC"
	if q.Oldest {
		order = "ASC"
	}
	rows, err := tx.QueryContext(ctx, "SELECT seq FROM events WHERE "+strings.Join(conditions, " AND ")+" ORDER BY seq "+order+" LIMIT ?", append(args, q.Limit+1)...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var positions []int64
	for rows.Next() {
		var position int64
		if err := rows.Scan(&position); err != nil {
			return nil, err
		}
		positions = append(positions, position)
	}
	return positions, rows.Err()
}
