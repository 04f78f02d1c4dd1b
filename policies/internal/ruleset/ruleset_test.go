package ruleset

import (
	"strings"
	"testing"

	"github.com/open-policy-agent/opa/v1/ast"
)

// A new version of OPA may bring a built-in that reaches outside. They are all marked nondeterministic.
func TestEveryNondeterministicBuiltinIsReviewed(t *testing.T) {
	reviewed := "io.jwt.decode_verify io.jwt.encode_sign io.jwt.encode_sign_raw rand.intn time.now_ns uuid.rfc4122"
	for _, builtin := range restrictedCapabilities().Builtins {
		if ast.BuiltinMap[builtin.Name].Nondeterministic && !strings.Contains(reviewed, builtin.Name) {
			t.Errorf("%s: add it to forbiddenBuiltins, or here if it reaches nothing outside", builtin.Name)
		}
	}
}

func FuzzAddDataFile(f *testing.F) {
	f.Add("a: &a [1, {b: 2}]\n---\nc: *a")
	f.Add(`{"a": 1e400}`)
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range []string{"d/a.yaml", "d/a.json"} {
			root, err := addDataFile(ast.ObjectTerm(), name, text)
			if err != nil {
				continue
			}
			if object, ok := root.Value.(ast.Object); !ok || object.Len() > 1 {
				t.Errorf("%s wrote outside its folder: %v", name, root)
			}
		}
	})
}
