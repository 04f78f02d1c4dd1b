package containerd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// Write replaces the file in one step, with its mode and owner, through any symbolic link.
// It first saves the old content in backupDir, and returns that file's name if there was any.
func (c Change) Write(backupDir string) (backup string, err error) {
	if c.Old == nil {
		if err := os.MkdirAll(filepath.Dir(c.Path), 0o755); err != nil {
			return "", err
		}
		return "", replace(c.Path, c.New, nil)
	}
	target, err := filepath.EvalSymlinks(c.Path)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(target)
	if err != nil {
		return "", err
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file", c.Path)
	}
	stem := filepath.Join(backupDir, filepath.Base(c.Path)+"."+time.Now().UTC().Format("20060102T150405Z"))
	backup = stem + ".bak"
	for n := 2; sameFile(backup, backup); n++ {
		backup = fmt.Sprintf("%s-%d.bak", stem, n)
	}
	if err := replace(backup, c.Old, info); err != nil {
		return "", err
	}
	return backup, replace(target, c.New, info)
}

// replace puts data at path atomically. The file is like the one given, or if that is nil, readable by all.
func replace(path string, data []byte, like fs.FileInfo) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".topokeeper-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	mode := fs.FileMode(0o644)
	if like != nil {
		mode, err = like.Mode().Perm(), errors.Join(err, copyOwner(file, like))
	}
	if err := errors.Join(err, file.Chmod(mode), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
