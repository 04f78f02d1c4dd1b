package remote

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/topokeeper/topokeeper/policies/internal/document"
	"github.com/topokeeper/topokeeper/policies/internal/source"
)

// OPA unpacks and parses a whole bundle before the engine sees it, with a limit on each file and none on their sum.
// These limits are checked first. They leave room above the limit on what the bundle finally holds, which is checked last.
const (
	maxUnpackedBytes = 32 << 20
	maxParsedBytes   = 2 * source.MaxBytes
)

// inspectBundle refuses an archive that would take too much memory to parse. Any other fault is left for OPA to name.
func inspectBundle(body []byte) error {
	unzipped, err := gzip.NewReader(bytes.NewReader(body))
	if err != nil {
		return nil //nolint:nilerr // It is not a bundle.
	}
	var unpacked int64
	var parsed, marks int
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if err != nil {
			return nil //nolint:nilerr // This is its end, or as far as OPA will get.
		}
		if unpacked += header.Size + 512; unpacked > maxUnpackedBytes {
			return fmt.Errorf("the bundle is more than the limit of %d MiB unpacked; give topokeeper a bundle of its own", maxUnpackedBytes>>20)
		}
		kind := path.Ext(header.Name)
		if name := strings.TrimSuffix(path.Base(header.Name), kind); kind != ".rego" && name != "data" && name != "patch" {
			continue
		}
		data, _ := io.ReadAll(archive) // OPA meets the same error.
		size, err := parsedSize(kind, data)
		if kind == ".yaml" || kind == ".yml" {
			marks += document.Marks(string(data))
		}
		if parsed += size; err == nil && (parsed > maxParsedBytes || marks > document.FileLimits.Marks) {
			err = fmt.Errorf("with the other files, more than the limit of %d MiB of rules and data; give topokeeper a bundle of its own", source.MaxBytes>>20)
		}
		if err != nil {
			return fmt.Errorf("%s in the bundle: %w", header.Name, err)
		}
	}
}

// parsedSize returns about what a file adds to the bundle's rules and data.
func parsedSize(kind string, data []byte) (int, error) {
	size := 0
	for field := range bytes.FieldsSeq(data) {
		size += len(field)
	}
	switch {
	case size > maxParsedBytes:
	case kind == ".rego":
		return size, document.CheckRego(string(data))
	case (kind == ".yaml" || kind == ".yml") && bytes.Contains(data, []byte("*")):
		values, err := document.YAML(string(data), document.Limits{Marks: document.FileLimits.Marks, Values: maxParsedBytes / 2, Bytes: maxParsedBytes})
		if errors.Is(err, document.ErrLimit) {
			return 0, err
		}
		if len(values) > 0 {
			size = values[0].StringLength()
		}
	}
	return size, nil
}
