package docs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan  = regexp.MustCompile("`[^`\n]*`")
	link      = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading   = regexp.MustCompile(`(?m)^#+ +(.*?)\s*$`)
	// GitHub drops these from a heading to make its anchor.
	notInAnchor = regexp.MustCompile(`\]\(.*?\)|[^\pL\pN _-]`)
)

// prose returns a page without its code blocks.
func prose(files fs.FS, page string) (string, error) {
	text, err := fs.ReadFile(files, page)
	return codeBlock.ReplaceAllString(string(text), ""), err
}

func anchors(text string) (names []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(text, -1) {
		name := strings.ReplaceAll(strings.ToLower(notInAnchor.ReplaceAllString(match[1], "")), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprint(name, "-", seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}

// brokenLinks checks the links of a page that stay in the repository.
func brokenLinks(files fs.FS, page string) (broken []string, err error) {
	text, err := prose(files, page)
	for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(text, ""), -1) {
		if strings.Contains(match[1], "://") {
			continue
		}
		file, anchor, _ := strings.Cut(match[1], "#")
		target := page
		if file != "" {
			target = path.Join(path.Dir(page), file)
		}
		_, missing := fs.Stat(files, target)
		headings, _ := prose(files, target) // A directory has none.
		if missing != nil || anchor != "" && !slices.Contains(anchors(headings), anchor) {
			broken = append(broken, match[1])
		}
	}
	return broken, err
}

func pages(t *testing.T, patterns ...string) (found []string) {
	t.Helper()
	for _, pattern := range patterns {
		matches, err := fs.Glob(os.DirFS(repoRoot), pattern)
		if err != nil || len(matches) == 0 {
			t.Fatalf("no page matches %s: %v", pattern, err)
		}
		found = append(found, matches...)
	}
	return found
}

func TestLinks(t *testing.T) {
	for _, page := range pages(t, "*.md", "docs/*.md", "docs/*/*.md") {
		if broken, err := brokenLinks(os.DirFS(repoRoot), page); err != nil || len(broken) > 0 {
			t.Errorf("%s has the broken links %v (%v)", page, broken, err)
		}
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	files := fstest.MapFS{
		"docs/a.md": {Data: []byte("# Top\n[1](b.md#the-top-command) [2](#top) [3](../docs) [4](https://example.com/x) `f[0](x)` [5](b.md#again-1)\n" +
			"[6](c.md) [7](b.md#a-comment) [8](#bottom)")},
		"docs/b.md": {Data: []byte("## The `top` command\n```sh\n# A comment\n```\n# Again\n# Again\n")},
	}
	if got, err := brokenLinks(files, "docs/a.md"); err != nil || !slices.Equal(got, []string{"c.md", "b.md#a-comment", "#bottom"}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	const index = "docs/README.md"
	for _, page := range pages(t, "docs/*.md", "docs/*/*.md") {
		if page != index && !strings.Contains(read(t, index), "]("+strings.TrimPrefix(page, "docs/")+")") {
			t.Errorf("%s does not link to %s", index, page)
		}
	}
}
