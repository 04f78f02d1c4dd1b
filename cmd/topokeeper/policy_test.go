package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestPolicy(t *testing.T) { transcripts(t, "policy", testscript.Params{}) }
