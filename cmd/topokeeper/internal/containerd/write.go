package containerd

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/topokeeper/topokeeper/internal/atomicfile"
)

// Write replaces the file in one step, with its mode and owner, through any symbolic link.
// It first saves the old content in backupDir, and returns that file's name if there was any.
func (c Change) Write(backupDir string) (backup string, err error) {
	if c.Old == nil {
		if err := os.MkdirAll(filepath.Dir(c.Path), 0o755); err != nil {
			return "", err
		}
		return "", atomicfile.Write(c.Path, c.New, 0o644)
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
	if err := atomicfile.WriteLike(backup, c.Old, info); err != nil {
		return "", err
	}
	return backup, atomicfile.WriteLike(target, c.New, info)
}
