package main

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/topokeeper/topokeeper/test/process"
)

func TestTheReadmeShowsThePodThatTheDemoSaves(t *testing.T) {
	dir := t.TempDir()
	binary, err := process.Build(dir)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	var story strings.Builder
	if err := showGuard(ctx, &story, binary, dir); err != nil {
		t.Fatal(err)
	}
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(string(readme), "```text\n"+story.String()+"```") {
		t.Errorf("README.md is stale; it should have this code block:\n%s", story.String())
	}
}
