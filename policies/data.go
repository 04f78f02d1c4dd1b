package policies

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/util"
	"go.yaml.in/yaml/v3"

	"github.com/topokeeper/topokeeper/policies/internal/source"
)

// data returns the documents under `data`. As with opa, a file's content goes to the path of its folder.
func (s policySources) data(settings *settings) (storage.Store, error) {
	root := map[string]any{"topokeeper": map[string]any{"config": map[string]any{
		"resourceExclude": settings.resourceExclude,
		"podExclude":      settings.podExclude,
	}}}
	if err := addData(root, s.Files, s.fileName); err != nil {
		return nil, err
	}
	for _, bundle := range slices.Sorted(maps.Keys(s.Bundles)) {
		if err := addData(root, s.Bundles[bundle], func(name string) string { return bundleFileName(bundle, name) }); err != nil {
			return nil, err
		}
	}
	store := inmem.NewWithOpts(inmem.OptReturnASTValuesOnRead(true))
	var document any = root
	if err := util.RoundTrip(&document); err != nil {
		return nil, err
	}
	return store, storage.WriteOne(context.Background(), store, storage.AddOp, storage.RootPath, document)
}

func addData(root map[string]any, files source.Files, fullName func(string) string) error {
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if path.Ext(name) == ".rego" {
			continue
		}
		if err := addDataFile(root, name, files[name]); err != nil {
			return fmt.Errorf("%s: %w", fullName(name), err)
		}
	}
	return nil
}

func addDataFile(root map[string]any, name, content string) error {
	documents, err := parseData(name, content)
	if err != nil {
		return err
	}
	folders := strings.Split(name, "/")
	for _, document := range documents {
		for _, folder := range slices.Backward(folders[:len(folders)-1]) {
			document = map[string]any{folder: document}
		}
		object, ok := document.(map[string]any)
		if !ok {
			return errors.New("a data file at the top must hold keys and values; give its content a key")
		}
		if err := mergeData(root, object, "data"); err != nil {
			return err
		}
	}
	return nil
}

func parseData(name, content string) ([]any, error) {
	var documents []any
	if path.Ext(name) == ".json" && strings.TrimSpace(content) != "" {
		var document any
		err := util.UnmarshalJSON([]byte(content), &document)
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+strings.Count(content[:min(int(syntax.Offset), len(content))], "\n"), err)
		}
		return append(documents, document), err
	}
	for decoder := yaml.NewDecoder(strings.NewReader(content)); ; {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		// OPA reads one document of a file, and its reading of that is the one that `opa test` gives.
		text, err := yaml.Marshal(&node)
		if err != nil {
			return nil, err
		}
		var document any
		if err := util.Unmarshal(text, &document); err != nil {
			return nil, err
		}
		if document != nil {
			documents = append(documents, document)
		}
	}
}

func mergeData(into, from map[string]any, at string) error {
	for _, key := range slices.Sorted(maps.Keys(from)) {
		old, taken := into[key]
		if !taken {
			into[key] = from[key]
			continue
		}
		a, aIsObject := old.(map[string]any)
		b, bIsObject := from[key].(map[string]any)
		if !aIsObject || !bIsObject {
			return fmt.Errorf("%s.%s is set elsewhere too; keep one, or move this file to a folder of its own", at, key)
		}
		if err := mergeData(a, b, at+"."+key); err != nil {
			return err
		}
	}
	return nil
}

// hasData lets the compiler refuse a rule that a data file would hide.
func hasData(store storage.Store) func([]string) (bool, error) {
	return func(path []string) (found bool, err error) {
		ctx := context.Background()
		err = storage.Txn(ctx, store, storage.TransactionParams{}, func(txn storage.Transaction) (err error) {
			found, err = storage.NonEmpty(ctx, store, txn)(path)
			return err
		})
		return found, err
	}
}
