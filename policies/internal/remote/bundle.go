package remote

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/bundle"
	"github.com/open-policy-agent/opa/v1/storage"

	"github.com/topokeeper/topokeeper/policies/internal/source"
)

// Bundle is a bundle's modules by path, and all of its data as data.json.
type Bundle = source.Files

func init() {
	bundle.RegisterActivator("topokeeper", activator{})
	bundle.RegisterDefaultBundleActivator("topokeeper")
}

type activator struct{}

func (activator) Activate(opts *bundle.ActivateOpts) error {
	s, ours := opts.Store.(*store)
	if ours {
		// Alone, a bundle may not compile: it can use the built-in library. OPA needs no more than the tree of rules.
		opts.Compiler = ast.NewCompiler().WithOnlyStagesUpTo(ast.StageSetRuleTree)
	}
	if err := new(bundle.DefaultActivator).Activate(opts); err != nil || !ours {
		return err
	}
	for name, b := range opts.Bundles {
		if err := s.client.offer(opts, name, b); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) offer(opts *bundle.ActivateOpts, name string, b *bundle.Bundle) error {
	modules := c.modules[name]
	if b.Type() != bundle.DeltaBundleType {
		modules = map[string]string{}
		for _, module := range b.Modules {
			modules[strings.TrimPrefix(strings.TrimLeft(module.Path, "/"), name+"/")] = string(module.Raw)
		}
	}
	data, err := dataOf(opts, name)
	if err != nil {
		return err
	}
	files := Bundle{"data.json": string(data)}
	maps.Copy(files, modules)
	size := 0
	for _, text := range files {
		size += len(text)
	}
	if size > source.MaxBytes || len(files) > source.MaxFiles {
		return fmt.Errorf("more than the limit of %d MiB or %d files; give topokeeper a bundle of its own", source.MaxBytes>>20, source.MaxFiles)
	}
	if err := c.options.Activate(name, b.Manifest.Revision, files); err != nil {
		return err
	}
	c.modules[name] = modules
	return nil
}

// dataOf returns the JSON under the bundle's roots, as the open transaction has it.
func dataOf(opts *bundle.ActivateOpts, name string) ([]byte, error) {
	roots, err := bundle.ReadBundleRootsFromStore(opts.Ctx, opts.Store, opts.Txn, name)
	if err != nil {
		return nil, err
	}
	all := map[string]any{}
	for _, root := range roots {
		path := storage.Path(strings.FieldsFunc(root, func(r rune) bool { return r == '/' }))
		value, err := opts.Store.Read(opts.Ctx, opts.Txn, path)
		if storage.IsNotFound(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		for _, key := range slices.Backward(path) {
			value = map[string]any{key: value}
		}
		graft(all, value)
	}
	// OPA keeps its own records here.
	if system, ok := all["system"].(map[string]any); ok {
		delete(system, "bundles")
		delete(system, "modules")
	}
	return json.Marshal(all)
}

// graft copies the objects of from into into, leaving the store's own untouched. Roots never overlap.
func graft(into map[string]any, from any) {
	object, _ := from.(map[string]any)
	for key, value := range object {
		if _, ok := value.(map[string]any); !ok {
			into[key] = value
			continue
		}
		branch, ok := into[key].(map[string]any)
		if !ok {
			branch = map[string]any{}
			into[key] = branch
		}
		graft(branch, value)
	}
}
