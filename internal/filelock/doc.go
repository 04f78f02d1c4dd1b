// Package filelock takes advisory locks, which the kernel releases when their holder dies.
package filelock
