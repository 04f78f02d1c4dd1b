package deploy

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func readText(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// declaredMetrics reads the names from the program's source, as a scrape lacks each metric that has
// no series yet. A name is one string, or a file's prefix and a string that comes with its help.
func declaredMetrics(t *testing.T) map[string]bool {
	t.Helper()
	var (
		whole  = regexp.MustCompile(`"(topokeeper_\w+[a-z])"`)
		prefix = regexp.MustCompile(`"(topokeeper_(?:\w+_)?)"`)
		rest   = regexp.MustCompile(`"(\w+)",\s+(?:Help:\s+)?"[A-Z]`)
	)
	names := map[string]bool{}
	for _, root := range []string{"../cmd", "../internal", "../nrt", "../plugin", "../policies"} {
		err := filepath.WalkDir(root, func(file string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") {
				return err
			}
			source := readText(t, file)
			for _, match := range whole.FindAllStringSubmatch(source, -1) {
				names[match[1]] = true
			}
			if start := prefix.FindStringSubmatch(source); start != nil {
				for _, match := range rest.FindAllStringSubmatch(source, -1) {
					if !strings.HasPrefix(match[1], "topokeeper_") {
						names[start[1]+match[1]] = true
					}
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return names
}

func TestMonitoringUsesOnlyMetricsThatExist(t *testing.T) {
	declared := declaredMetrics(t)
	histogramSeries := strings.NewReplacer("_seconds_bucket", "_seconds", "_seconds_count", "_seconds")
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		used := regexp.MustCompile(`topokeeper_\w+`).FindAllString(readText(t, chartFiles+file), -1)
		if len(used) == 0 {
			t.Errorf("%s uses no metrics", file)
		}
		for _, name := range used {
			if !declared[histogramSeries.Replace(name)] {
				t.Errorf("%s uses %s, which the program does not declare", file, name)
			}
		}
	}
}

// That page is generated from registries, so this shows that its generator knows them all.
func TestEveryMetricIsOnTheMetricsPage(t *testing.T) {
	page := readText(t, "../docs/metrics.md")
	for name := range declaredMetrics(t) {
		if !strings.Contains(page, "`"+name+"`") {
			t.Errorf("metrics.md lacks %s", name)
		}
	}
}

func TestEveryAlertIsTestedAndDocumented(t *testing.T) {
	for _, alert := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(readText(t, chartFiles+"alerts.yaml"), -1) {
		for _, file := range []string{"alerts_test.yaml", "../docs/monitoring.md"} {
			if !strings.Contains(readText(t, file), alert[1]) {
				t.Errorf("%s lacks %s", file, alert[1])
			}
		}
	}
}
