// Package atomicfile replaces a file in one step, so that a reader or a crash never finds half of it.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Write puts data at path, with the given permissions.
func Write(path string, data []byte, mode fs.FileMode) error {
	return write(path, data, func(file *os.File) error { return file.Chmod(mode) })
}

// WriteLike puts data at path, with the permissions and the owner of another file.
func WriteLike(path string, data []byte, like fs.FileInfo) error {
	return write(path, data, func(file *os.File) error { return errors.Join(copyOwner(file, like), file.Chmod(like.Mode().Perm())) })
}

func write(path string, data []byte, setAccess func(*os.File) error) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".topokeeper-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, setAccess(file), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
