package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies/decisionlog"
	"github.com/topokeeper/topokeeper/policies/input"
)

// maxInputBytes is more than the largest input that a server judges.
const maxInputBytes = 8 << 20

// readInput reads one input, or a logged decision that holds one, as JSON or YAML. The name - is standard input.
func readInput(name string, stdin io.Reader) ([]*input.Input, error) {
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, fmt.Errorf("--input: %w", err)
		}
		defer file.Close()
		stdin = file
	}
	in, err := decodeInput(stdin)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; it must hold one input, as `policy eval --show-input POD/CONTAINER` or `decisions ID` prints it", name, err)
	}
	return []*input.Input{in}, nil
}

func decodeInput(r io.Reader) (*input.Input, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxInputBytes+1))
	if len(data) > maxInputBytes {
		return nil, fmt.Errorf("larger than the limit of %d MiB", maxInputBytes>>20)
	}
	if err == nil {
		data, err = text.Decode(data)
	}
	if err != nil {
		return nil, err
	}
	var documents []json.RawMessage
	for decoder := utilyaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), 4096); ; {
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, text.ExplainYAML(err, string(data))
		}
		if len(document) > 0 && string(document) != "null" {
			documents = append(documents, document)
		}
	}
	if len(documents) != 1 {
		return nil, fmt.Errorf("it has %d documents", len(documents))
	}
	var event decisionlog.Event
	if json.Unmarshal(documents[0], &event) == nil && event.DecisionID != "" {
		documents[0] = event.Input
	}
	decoder := json.NewDecoder(bytes.NewReader(documents[0]))
	decoder.UseNumber() // A float64 would round large integers.
	decoder.DisallowUnknownFields()
	in := &input.Input{}
	if err := decoder.Decode(in); err != nil {
		return nil, err
	}
	if in.At == "" && in.Container != nil {
		in.At = input.AtNode
	}
	if !slices.Contains([]input.Point{input.AtNode, input.AtAudit, input.AtBind, input.AtWebhook, input.AtCLI}, in.At) {
		return nil, fmt.Errorf("its field at is %q, and must be node, audit, bind, webhook or cli", in.At)
	}
	return in, nil
}
