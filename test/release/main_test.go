//go:build integration && linux

package release

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/topokeeper/topokeeper/test/process"
)

const (
	repoRoot = "../.."
	released = "testdata/released"
)

var (
	record = flag.String("record", "", "add this checkout to the baselines, as the release of this name")
	// binary is the path of topokeeper.
	binary string
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "release")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	if binary, err = process.Build(dir); err != nil {
		log.Panic(err)
	}
	m.Run()
}

// facts are statements about the product, each of one line.
type facts = sets.Set[string]

// requireReleased fails the test for each line of a baseline that is not among today's facts.
func requireReleased(t *testing.T, baseline string, today facts) {
	t.Helper()
	file := filepath.Join(released, baseline)
	text, err := os.ReadFile(file)
	if *record == "" || !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	promised := facts{}
	for line := range strings.Lines(string(text)) {
		promised.Insert(strings.TrimSpace(line))
	}
	if gone := sets.List(promised.Difference(today)); len(gone) > 0 {
		t.Fatalf("these lines of %s were released, and no longer hold:\n%s", file, strings.Join(gone, "\n"))
	}
	if *record != "" {
		writeFile(t, file, []byte(strings.Join(sets.List(today), "\n")+"\n"))
	}
}

// eachRelease runs a subtest for every release's copy of a file.
func eachRelease(t *testing.T, name string, test func(t *testing.T, file string)) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(released, "*", name))
	if err != nil || len(files) == 0 {
		t.Fatalf("no release in %s has a %s: %v", released, name, err)
	}
	for _, file := range files {
		t.Run(filepath.Base(filepath.Dir(file)), func(t *testing.T) { test(t, file) })
	}
}

// addFields adds the path and JSON type of every value in a stream of JSON documents.
func addFields(t *testing.T, to facts, subject string, stream []byte) {
	t.Helper()
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, member := range value {
				walk(path+"."+key, member)
			}
		case []any:
			for _, element := range value {
				walk(path+"[]", element)
			}
		case float64:
			to.Insert(path + " number")
		case string, bool:
			to.Insert(fmt.Sprintf("%s %T", path, value))
		}
	}
	for _, document := range decodeAll(t, stream) {
		walk(subject+": ", document)
	}
}

func decodeAll(t *testing.T, stream []byte) (documents []any) {
	t.Helper()
	for decoder := json.NewDecoder(bytes.NewReader(stream)); ; {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents
		} else if err != nil {
			t.Fatalf("%v in:\n%s", err, stream)
		}
		documents = append(documents, document)
	}
}

// topokeeper returns a command's standard output. Exit status 1 is a verdict, and no failure.
func topokeeper(t *testing.T, args ...string) []byte {
	t.Helper()
	out, err := process.Command(binary, nodeName, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if exit.ExitCode() == 1 {
			return out
		}
		t.Fatalf("topokeeper %s: %v\n%s%s", strings.Join(args, " "), err, out, exit.Stderr)
	}
	must(t, err)
	return out
}

func readFile(t *testing.T, file string) []byte {
	t.Helper()
	data, err := os.ReadFile(file)
	must(t, err)
	return data
}

func writeFile(t *testing.T, file string, data []byte) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(file), 0o755))
	must(t, os.WriteFile(file, data, 0o644))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits until check passes. The limit only ends a test that has failed.
func eventually(t *testing.T, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}
