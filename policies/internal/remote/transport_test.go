package remote

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

func TestAStalledServerFailsItsRequest(t *testing.T) {
	release := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			fmt.Fprint(w, "half")
			_ = http.NewResponseController(w).Flush()
		}
		<-release
	}))
	defer server.Close()
	defer close(release)
	client := http.Client{Transport: transport{next: http.DefaultTransport, bodyTimeout: 300 * time.Millisecond}}
	// The upload is larger than the sockets' buffers, so OPA's wait for the headers would never begin.
	for method, body := range map[string][]byte{http.MethodGet: nil, http.MethodPost: make([]byte, 16<<20)} {
		request, _ := http.NewRequestWithContext(t.Context(), method, server.URL, bytes.NewReader(body))
		response, err := client.Do(request)
		if err == nil {
			_ = response.Body.Close()
		}
		if !errors.Is(err, errStalled) || !unreachable.MatchString(err.Error()) {
			t.Errorf("%s gave %v", method, err)
		}
	}
}

func TestInspectBundle(t *testing.T) {
	list := "[" + strings.Repeat(`{"a":1},`, 100_000) + "1]"
	for name, tc := range map[string]struct {
		file, content string
		copies        int
		want          string
	}{
		"a large file":          {"data.json", list, 1, ""},
		"indentation is free":   {"data.json", strings.Repeat(" ", 900_000) + "{}", 8, ""},
		"many large files":      {"data.json", list, 30, "2/data.json in the bundle: with the other files, more than the limit"},
		"aliases":               {"data.yaml", "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 1000) + "]", 1, "with aliases expanded"},
		"aliases in many files": {"data.yaml", "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 10) + "]", 3, "with the other files"},
		"deep Rego":             {"a.rego", strings.Repeat("[", 100_000), 1, "nested past the limit"},
		"files that OPA skips":  {"README", strings.Repeat("x", 1<<20), 40, "32 MiB unpacked"},
	} {
		var body bytes.Buffer
		zip, _ := gzip.NewWriterLevel(&body, gzip.NoCompression)
		archive := tar.NewWriter(zip)
		for i := range tc.copies {
			_ = archive.WriteHeader(&tar.Header{Name: fmt.Sprint(i, "/", tc.file), Size: int64(len(tc.content))})
			_, _ = io.WriteString(archive, tc.content)
		}
		if err := errors.Join(archive.Close(), zip.Close()); err != nil {
			t.Fatal(err)
		}
		if err := inspectBundle(body.Bytes()); (err == nil) != (tc.want == "") || !strings.Contains(fmt.Sprint(err), tc.want) {
			t.Errorf("%s: got %v, want %q", name, err, tc.want)
		}
	}
}
