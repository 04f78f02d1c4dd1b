package ruleset

import (
	"encoding/json"
	"sync"

	"github.com/invopop/jsonschema"
	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/topokeeper/topokeeper/policies/input"
)

// Schema describes the JSON form of an input type.
func Schema(value any) *jsonschema.Schema {
	reflector := jsonschema.Reflector{Anonymous: true, DoNotReference: true}
	schema := reflector.Reflect(value)
	// OPA knows no later draft.
	schema.Version = "http://json-schema.org/draft-07/schema#"
	return schema
}

// inputSchemas types input as an [input.Input], and names the schemas that schemaScopes puts in its place.
var inputSchemas = sync.OnceValues(func() (*ast.SchemaSet, error) {
	schemas := ast.NewSchemaSet()
	for ref, schema := range map[string]*jsonschema.Schema{
		"schema":         Schema(input.Input{}),
		"schema.input":   Schema(input.Input{}),
		"schema.exclude": Schema(input.ExcludeInput{}),
		"schema.event":   {Type: "object"},
	} {
		data, err := json.Marshal(schema)
		if err != nil {
			return nil, err
		}
		var parsed any
		if err := json.Unmarshal(data, &parsed); err != nil {
			return nil, err
		}
		path := ast.SchemaRootRef
		if ref != "schema" {
			path = ast.MustParseRef(ref)
		}
		schemas.Put(path, parsed)
	}
	return schemas, nil
})

// schemaScopes are modules that give the packages with another input their own schema.
var schemaScopes = map[string]string{
	"exclude-schema.rego": "# METADATA\n# scope: subpackages\n# schemas:\n# - input: schema.exclude\npackage topokeeper.exclude\n",
	"system-schema.rego":  "# METADATA\n# scope: subpackages\n# schemas:\n# - input: schema.event\npackage system\n",
}
