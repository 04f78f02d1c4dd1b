// Package statefile reads and writes the small files of the state directory, where a crash or a person may have left anything.
package statefile

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/topokeeper/topokeeper/internal/atomicfile"
)

// maxBytes is more than any file that topokeeper writes there.
const maxBytes = 32 << 20

// Read refuses what could block or exhaust the reader, such as a named pipe. With no directory, no file exists.
func Read(dir, name string) ([]byte, error) {
	if dir == "" {
		return nil, fs.ErrNotExist
	}
	name = filepath.Join(dir, name)
	if info, err := os.Stat(name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() || info.Size() > maxBytes {
		return nil, fmt.Errorf("%s: not a regular file of at most %d MiB", name, maxBytes>>20)
	}
	return os.ReadFile(name)
}

// Write replaces whatever has the name in one step.
func Write(dir, name string, data []byte) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	name = filepath.Join(dir, name)
	if info, err := os.Lstat(name); err == nil && info.IsDir() {
		_ = os.Rename(name, fmt.Sprint(name, ".damaged-", time.Now().Unix())) // The write reports the failure.
	}
	return atomicfile.Write(name, data, 0o600)
}
