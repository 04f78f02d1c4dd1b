package ruleset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"

	"github.com/topokeeper/topokeeper/policies/internal/document"
	"github.com/topokeeper/topokeeper/policies/internal/source"
)

// loadData returns the documents under `data`. As with opa, a file's content goes to the path of its folder.
func (s *Set) loadData() (storage.Store, error) {
	root, err := ast.InterfaceToValue(map[string]any{"topokeeper": map[string]any{"config": map[string]any{
		"resourceExclude": s.Config.ResourceExclude,
		"podExclude":      s.Config.PodExclude,
	}}})
	if err != nil {
		return nil, err
	}
	data := ast.NewTerm(root)
	add := func(files source.Files, optional bool, fullName func(string) string) error {
		for _, name := range slices.Sorted(maps.Keys(files)) {
			if path.Ext(name) == ".rego" || source.Optional(name) != optional {
				continue
			}
			switch merged, err := addDataFile(data, name, files[name]); {
			case err == nil:
				data = merged
			case optional:
				s.warn(nil, "%s is skipped: %v", fullName(name), err)
			default:
				return fmt.Errorf("%s: %w", fullName(name), err)
			}
		}
		return nil
	}
	err = add(s.Sources.Files, false, s.Sources.fileName)
	for _, bundle := range slices.Sorted(maps.Keys(s.Sources.Bundles)) {
		err = errors.Join(err, add(s.Sources.Bundles[bundle], false, func(name string) string { return bundleFileName(bundle, name) }))
	}
	if err := errors.Join(err, add(s.Sources.Files, true, s.Sources.fileName)); err != nil {
		return nil, err
	}
	store := inmem.NewWithOpts(inmem.OptReturnASTValuesOnRead(true))
	return store, storage.WriteOne(context.Background(), store, storage.AddOp, storage.RootPath, data.Value)
}

// addDataFile returns root with the file's content added. It does not change root.
func addDataFile(root *ast.Term, name, content string) (*ast.Term, error) {
	values, err := parseData(name, content)
	if err != nil || len(values) == 0 {
		return root, err
	}
	folders := strings.Split(name, "/")
	for i := range values {
		for _, folder := range slices.Backward(folders[:len(folders)-1]) {
			values[i] = ast.ObjectTerm(ast.Item(ast.StringTerm(folder), values[i]))
		}
		if _, ok := values[i].Value.(ast.Object); !ok {
			return nil, errors.New("a data file at the top must hold keys and values; give its content a key")
		}
	}
	return mergeData(append(values, root), "data")
}

func parseData(name, content string) ([]*ast.Term, error) {
	if !strings.EqualFold(path.Ext(name), ".json") || strings.TrimSpace(content) == "" {
		return document.YAML(content, document.FileLimits)
	}
	value, err := document.JSON(content)
	return []*ast.Term{value}, err
}

// mergeData joins the values that were given for one path. If there are several, each must be an object.
func mergeData(values []*ast.Term, at string) (*ast.Term, error) {
	if len(values) == 1 {
		return values[0], nil
	}
	byKey := map[ast.String][]*ast.Term{}
	for _, value := range values {
		object, ok := value.Value.(ast.Object)
		if !ok {
			return nil, fmt.Errorf("%s is set elsewhere too; keep one, or move this file to a folder of its own", at)
		}
		object.Foreach(func(key, value *ast.Term) {
			name, _ := key.Value.(ast.String)
			byKey[name] = append(byKey[name], value)
		})
	}
	merged := ast.NewObject()
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		value, err := mergeData(byKey[key], at+"."+string(key))
		if err != nil {
			return nil, err
		}
		merged.Insert(ast.NewTerm(key), value)
	}
	return ast.NewTerm(merged), nil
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
