package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestCheck(t *testing.T) { transcripts(t, "check", testscript.Params{}) }
