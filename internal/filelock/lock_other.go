//go:build !unix

package filelock

import "os"

// Try takes no lock here: only agents overlap, and they run on Linux.
func Try(*os.File) bool { return true }
