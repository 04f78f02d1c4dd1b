package ruleset

import (
	"context"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/tester"

	"github.com/topokeeper/topokeeper/policies/internal/source"
)

// TestModules returns all modules with their tests, and says which are under test.
func (s *Set) TestModules() (texts source.Files, subject func(name string) bool, err error) {
	if s.Sources.Dir == "" {
		texts, err = builtinModules(s.builtins, true)
		return texts, func(string) bool { return true }, err
	}
	texts, err = s.modules(true)
	own := map[string]bool{}
	for name := range s.Sources.Files {
		own[s.Sources.fileName(name)] = true
	}
	return texts, func(name string) bool { return own[name] }, err
}

// RunTests runs the tests among texts, with the data and the restrictions of the set.
func (s *Set) RunTests(ctx context.Context, texts source.Files, runner *tester.Runner) (results []*tester.Result, modules map[string]*ast.Module, err error) {
	if modules, err = parseModules(texts); err != nil {
		return nil, nil, err
	}
	compiler, err := restrictedCompiler()
	if err != nil {
		return nil, nil, err
	}
	runner.SetCompiler(compiler.WithEnablePrintStatements(true)).SetStore(s.Store).SetModules(modules).CapturePrintOutput(true)
	err = storage.Txn(ctx, s.Store, storage.TransactionParams{}, func(txn storage.Transaction) error {
		finished, err := runner.RunTests(WithParseLimits(ctx), txn)
		if err != nil {
			return explainRego(err)
		}
		for result := range finished {
			results = append(results, result)
		}
		return ctx.Err()
	})
	return results, modules, err
}
