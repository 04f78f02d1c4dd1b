package admission

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/topokeeper/topokeeper/policies"
)

// Once a request's warnings total more than allWarningsRunes, the API server cuts each
// to warningRunes, and silently drops those that still do not fit.
const (
	allWarningsRunes = 4096
	warningRunes     = 256
)

// warning is one thing that a rule says, of one field or of several.
type warning struct {
	rule, text string
	// path is that of the first field. It is empty if the message starts with none.
	path string
	// repeats counts the other fields.
	repeats int
	// rank is its position among the warnings of its rule.
	rank int
}

// String puts the path last where it could push the cause and the fix out of what the API server keeps.
func (w warning) String() string {
	plain := fmt.Sprintf("[%s] %s: %s", w.rule, w.path, w.text)
	switch {
	case w.path == "":
		return fmt.Sprintf("[%s] %s", w.rule, w.text)
	case w.repeats > 0:
		return fmt.Sprintf("[%s] %s (in %d places, the first at %s)", w.rule, w.text, w.repeats+1, w.path)
	case utf8.RuneCountInString(plain) > warningRunes:
		return fmt.Sprintf("[%s] %s (at %s)", w.rule, w.text, w.path)
	}
	return plain
}

var (
	listIndex = regexp.MustCompile(`\[\d+\]`)
	lastStep  = regexp.MustCompile(`\[[^\[]*\]$|[^.\]]*$`)
)

// fold joins the findings in which one rule says the same of the same field in several places.
func fold(findings []policies.Finding) []warning {
	var warnings []warning
	positions, ranks := map[[3]string]int{}, map[string]int{}
	for _, f := range findings {
		w := warning{rule: f.Rule, text: f.Message, rank: ranks[f.Rule]}
		key := [3]string{f.Rule, f.Message}
		if path, text, ok := strings.Cut(f.Message, ": "); ok && strings.ContainsAny(path, ".[") && !strings.Contains(path, " ") {
			w.path, w.text = path, text
			key = [3]string{f.Rule, listIndex.ReplaceAllString(text, ""), lastStep.FindString(listIndex.ReplaceAllString(path, ""))}
		}
		if i, seen := positions[key]; seen {
			warnings[i].repeats++
			continue
		}
		positions[key] = len(warnings)
		ranks[f.Rule]++
		warnings = append(warnings, w)
	}
	return warnings
}

// wordWarnings returns warnings that the API server passes on whole. If some must be left out, it says so.
func wordWarnings(findings []policies.Finding) []string {
	warnings := fold(findings)
	var lines []string
	for _, w := range warnings {
		lines = append(lines, w.String())
	}
	if utf8.RuneCountInString(strings.Join(lines, "")) <= allWarningsRunes {
		return lines
	}
	// Every rule is heard once before any is heard again.
	slices.SortStableFunc(warnings, func(a, b warning) int { return cmp.Compare(a.rank, b.rank) })
	lines = nil
	room := allWarningsRunes - warningRunes
	for i, w := range warnings {
		line := fmt.Sprintf("%.*s", warningRunes, w)
		if room -= utf8.RuneCountInString(line); room < 0 {
			return append(lines, fmt.Sprintf("%d more warnings do not fit here; `topokeeper check` lists them all", len(warnings)-i))
		}
		lines = append(lines, line)
	}
	return lines
}
