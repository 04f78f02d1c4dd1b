// Package store keeps the decision log in SQLite.
//
// Several processes may write and read one directory at once. A commit survives the
// death of the process, but the last ones may not survive a loss of power.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

const (
	// File is the database's name in its directory.
	File = "decisions.db"
	// Format is the version of the schema, kept in PRAGMA user_version.
	Format = 1
)

// Bodies have a table of their own, so that a filter which no index serves scans only short rows.
const schema = `
CREATE TABLE events (
	seq INTEGER PRIMARY KEY AUTOINCREMENT,
	id TEXT NOT NULL,
	time INTEGER NOT NULL,
	at TEXT NOT NULL,
	namespace TEXT NOT NULL,
	pod TEXT NOT NULL,
	action TEXT NOT NULL,
	rules TEXT NOT NULL
);
CREATE TABLE bodies (seq INTEGER PRIMARY KEY, event TEXT NOT NULL);
CREATE INDEX by_id ON events (id);
CREATE INDEX by_time ON events (time);
CREATE INDEX by_pod ON events (pod, namespace);
CREATE TRIGGER forget AFTER DELETE ON events BEGIN DELETE FROM bodies WHERE seq = old.seq; END;
`

// FormatError is a store of a format that this version does not know.
type FormatError int

func (e FormatError) Error() string {
	return fmt.Sprintf("the log has format %d, and this version of topokeeper knows format %d; use a newer topokeeper", int(e), Format)
}

// ErrDamaged is a database that SQLite accepts, but that does not hold a whole decision log.
var ErrDamaged = errors.New("not an intact decision log")

func code(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff
	}
	return 0
}

// Unusable reports whether err says that the file itself is at fault, so that no retry will help.
func Unusable(err error) bool {
	_, newer := errors.AsType[FormatError](err)
	return newer || errors.Is(err, ErrDamaged) || code(err) == sqlite3.SQLITE_CORRUPT || code(err) == sqlite3.SQLITE_NOTADB
}

func connect(path, options string) (*sql.DB, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	uri := url.URL{
		Scheme:   "file",
		Path:     "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"),
		RawQuery: "_pragma=busy_timeout(2000)&_pragma=cache_size(-256)&_pragma=temp_store(memory)&" + options,
	}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	return db, nil
}

// hasSchema is false for a database that nothing has been written to yet.
func hasSchema(ctx context.Context, tx *sql.Tx) (bool, error) {
	var format, objects, tables int
	err := tx.QueryRowContext(ctx, `SELECT user_version, (SELECT count(*) FROM sqlite_schema),
		(SELECT count(*) FROM sqlite_schema WHERE name IN ('events', 'bodies')) FROM pragma_user_version`).Scan(&format, &objects, &tables)
	switch {
	case err != nil:
		return false, err
	case format > Format:
		return false, FormatError(format)
	case format == 0 && objects == 0:
		return false, nil
	case format != Format || tables != 2:
		return false, ErrDamaged
	}
	return true, nil
}

// moveAside renames the database and its journal, which still open as a pair under the new name.
func moveAside(path string, cause error) (string, error) {
	reason := "corrupt"
	if format, ok := errors.AsType[FormatError](cause); ok {
		reason = fmt.Sprintf("format%d", int(format))
	}
	aside := fmt.Sprintf("%s.%s-%s", path, reason, time.Now().UTC().Format("20060102T150405.000000Z"))
	// The database goes last: a new one must never meet the old journal.
	for _, suffix := range []string{"-wal", "-shm", ""} {
		if err := os.Rename(path+suffix, aside+suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return aside, nil
}
