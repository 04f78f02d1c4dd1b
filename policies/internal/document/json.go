package document

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/util"

	"github.com/topokeeper/topokeeper/internal/text"
)

// JSON returns the value of a text.
func JSON(source string) (*ast.Term, error) {
	var parsed any
	if err := util.UnmarshalJSON([]byte(source), &parsed); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+strings.Count(source[:min(int(syntax.Offset), len(source))], "\n"), err)
		}
		return nil, text.ExplainSyntax(err, source)
	}
	return drain(parsed)
}

// drain converts decoded JSON and empties it as it goes, so that both forms are never whole in memory together.
func drain(parsed any) (_ *ast.Term, err error) {
	switch parsed := parsed.(type) {
	case []any:
		elements := make([]*ast.Term, len(parsed))
		for i := range parsed {
			if elements[i], err = drain(parsed[i]); err != nil {
				return nil, err
			}
			parsed[i] = nil
		}
		return ast.ArrayTerm(elements...), nil
	case map[string]any:
		items := make([][2]*ast.Term, 0, len(parsed))
		for key := range parsed {
			value, err := drain(parsed[key])
			if err != nil {
				return nil, err
			}
			items, parsed[key] = append(items, ast.Item(ast.StringTerm(key), value)), nil
		}
		return ast.ObjectTerm(items...), nil
	}
	value, err := ast.InterfaceToValue(parsed)
	return ast.NewTerm(value), err
}
