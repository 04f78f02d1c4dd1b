//go:build unix

package daemon

import (
	"errors"
	"os"
	"syscall"
)

// tryLock is false only while another process holds the lock, so a file system without locks stops nothing.
func tryLock(file *os.File) bool {
	return !errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}
