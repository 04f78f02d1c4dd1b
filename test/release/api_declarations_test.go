//go:build integration && linux

package release

import (
	"fmt"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// compilerName matches the name that the compiler gives to an unnamed result.
var compilerName = regexp.MustCompile(`#rv\d+ `)

// declarations returns a package's exported names as Go source without bodies. Unlike apidiff's own
// file format, that is small, shows in a diff, and outlasts the compiler that made it.
func declarations(pkg *types.Package) []byte {
	imports := map[string]string{}
	qualify := func(other *types.Package) string {
		if other == pkg {
			return ""
		}
		name := other.Name()
		for imports[name] != "" && imports[name] != other.Path() {
			name += "_"
		}
		imports[name] = other.Path()
		return name
	}
	var body strings.Builder
	for _, name := range pkg.Scope().Names() {
		if object := pkg.Scope().Lookup(name); object.Exported() {
			body.WriteString(declaration(object, qualify))
		}
	}
	source := fmt.Appendf(nil, "package %s\n\n", pkg.Name())
	for _, name := range slices.Sorted(maps.Keys(imports)) {
		source = fmt.Appendf(source, "import %s %q\n", name, imports[name])
	}
	return append(source, "\n"+compilerName.ReplaceAllString(body.String(), "")...)
}

func declaration(object types.Object, qualify types.Qualifier) string {
	spell := func(t types.Type) string { return types.TypeString(t, qualify) }
	if constant, ok := object.(*types.Const); ok {
		kind := " " + spell(constant.Type())
		if strings.HasPrefix(kind, " untyped") {
			kind = ""
		}
		return fmt.Sprintf("const %s%s = %s\n", constant.Name(), kind, constant.Val().ExactString())
	}
	named, ok := object.Type().(*types.Named)
	if !ok || named.Obj() != object {
		return types.ObjectString(object, qualify) + "\n"
	}

	var text string
	if fields, ok := named.Underlying().(*types.Struct); ok {
		text = "type " + object.Name() + " struct {\n"
		for field := range fields.Fields() {
			if field.Exported() && field.Embedded() {
				text += "\t" + spell(field.Type()) + "\n"
			} else if field.Exported() {
				text += "\t" + field.Name() + " " + spell(field.Type()) + "\n"
			}
		}
		if !types.Comparable(named) {
			text += "\t_ func() // not comparable\n"
		}
		text += "}\n"
	} else {
		text = "type " + object.Name() + " " + spell(named.Underlying()) + "\n"
	}
	for method := range named.Methods() {
		if method.Exported() {
			text += fmt.Sprintf("func (%s) %s%s\n", spell(method.Signature().Recv().Type()), method.Name(), strings.TrimPrefix(spell(method.Type()), "func"))
		}
	}
	return text
}
