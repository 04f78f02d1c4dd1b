//go:build !unix

package daemon

import "os"

// tryLock takes no lock here: only agents overlap, and they run on Linux.
func tryLock(*os.File) bool { return true }
