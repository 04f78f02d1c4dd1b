package main

import (
	"strings"
	"testing"
)

func TestLinuxOnlyCallFailsOnlyElsewhere(t *testing.T) {
	if err := check("linux/arm64", "./testdata/gettid"); err != nil {
		t.Errorf("for Linux: %v", err)
	}
	if err := check("windows/amd64", "./testdata/gettid"); err == nil || !strings.Contains(err.Error(), "main.go:5:31: undefined: syscall.Gettid") {
		t.Errorf("for Windows: got %v, want the undefined call's place", err)
	}
}
