package queuedlog

import (
	"bufio"
	"io"
	"log/slog"
	"strings"
	"testing"
)

func TestWhatNobodyReadsIsDropped(t *testing.T) {
	reader, blocked := io.Pipe()
	defer reader.Close()
	logger := New(slog.New(slog.NewTextHandler(blocked, nil)))
	for i := range 1000 {
		logger.Info("line", "n", i)
	}
	lines := bufio.NewScanner(reader)
	for _, want := range []string{"msg=line n=0", `"log lines were dropped" count=744`, "msg=line n=1"} {
		if lines.Scan(); !strings.HasSuffix(lines.Text(), want) {
			t.Errorf("got the line %q, want one that ends with %q", lines.Text(), want)
		}
	}
}

func TestValuesAreLoggedAsTheyWere(t *testing.T) {
	var out strings.Builder
	logger := New(New(slog.New(slog.NewTextHandler(&out, nil))))
	names := []string{"before"}
	logger.With("pod", "p").Info("line", "names", names)
	names[0] = "after"
	Flush(logger)
	if !strings.HasSuffix(out.String(), "msg=line pod=p names=[before]\n") {
		t.Errorf("got %q", out.String())
	}
}
