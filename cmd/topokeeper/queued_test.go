package main

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
)

func TestQueuedWriterDropsWhatNobodyReads(t *testing.T) {
	reader, blocked := io.Pipe()
	defer reader.Close()
	w := newQueuedWriter(blocked)
	for i := range 1000 {
		fmt.Fprintln(w, "line", i)
	}
	lines := bufio.NewScanner(reader)
	if lines.Scan(); lines.Text() != "line 0" {
		t.Errorf("the first line is %q", lines.Text())
	}
	if lines.Scan(); !strings.Contains(lines.Text(), `"log lines were dropped" count=74`) {
		t.Errorf("the second line is %q", lines.Text())
	}
}
