package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestVersion(t *testing.T) { transcripts(t, "version", testscript.Params{}) }

func TestStampedVersionWins(t *testing.T) {
	stampedVersion = "v1.2.3"
	t.Cleanup(func() { stampedVersion = "" })
	if got := version(); got != "v1.2.3" {
		t.Errorf("version() = %q, want v1.2.3", got)
	}
}
