package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestWebhook(t *testing.T) { transcripts(t, "webhook", testscript.Params{}) }
