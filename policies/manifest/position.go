package manifest

import (
	"slices"
	"strconv"
	"strings"
)

// position is the line of a value, and the positions of the values in it.
type position struct {
	// key is the value's key in a mapping.
	key  string
	line int
	list bool
	// merged says that some of a mapping's keys came from <<.
	merged   bool
	children []position
}

// find follows a field path such as a.b[0].c[x.io/y] for as long as it exists.
func (p position) find(path string) position {
	for path != "" {
		var step string
		if inner, ok := strings.CutPrefix(path, "["); ok {
			step, path, _ = strings.Cut(inner, "]")
		} else if end := strings.IndexAny(path, ".["); end >= 0 {
			step, path = path[:end], path[end:]
		} else {
			step, path = path, ""
		}
		path = strings.TrimPrefix(path, ".")

		i := -1
		if !p.list {
			i = slices.IndexFunc(p.children, func(child position) bool { return child.key == step })
		} else if n, err := strconv.Atoi(step); err == nil && n < len(p.children) {
			i = n
		}
		if i < 0 {
			break
		}
		p = p.children[i]
	}
	return p
}
