//go:build unix

package filelock

import (
	"errors"
	"os"
	"syscall"
)

// Try takes the lock until the file is closed. It is false only while another holds it, so a file system without locks stops nothing.
func Try(file *os.File) bool {
	return !errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}
