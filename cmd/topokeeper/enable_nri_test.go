package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestEnableNRI(t *testing.T) { transcripts(t, "enable-nri", testscript.Params{}) }
