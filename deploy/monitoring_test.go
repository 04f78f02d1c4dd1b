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

func onMetricsPage(t *testing.T, name string) bool {
	t.Helper()
	return strings.Contains(readText(t, "../docs/metrics.md"), "`"+name+"`")
}

// test/docs holds the metrics page to what the program registers.
func TestMonitoringUsesOnlyMetricsThatExist(t *testing.T) {
	histogramSeries := strings.NewReplacer("_seconds_bucket", "_seconds", "_seconds_count", "_seconds")
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		used := regexp.MustCompile(`topokeeper_\w+`).FindAllString(readText(t, chartFiles+file), -1)
		if len(used) == 0 {
			t.Errorf("%s uses no metrics", file)
		}
		for _, name := range used {
			if !onMetricsPage(t, histogramSeries.Replace(name)) {
				t.Errorf("%s uses %s, which the program does not declare", file, name)
			}
		}
	}
}

// A name in the source that is not on the page belongs to a registry that test/catalog does not know.
func TestEveryMetricIsOnTheMetricsPage(t *testing.T) {
	metricName := regexp.MustCompile(`"(topokeeper_\w+[a-z])"`)
	for _, root := range []string{"../cmd", "../internal", "../nrt", "../plugin", "../policies"} {
		err := filepath.WalkDir(root, func(file string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go") {
				return err
			}
			for _, match := range metricName.FindAllStringSubmatch(readText(t, file), -1) {
				if !onMetricsPage(t, match[1]) {
					t.Errorf("metrics.md lacks %s, of %s", match[1], file)
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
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
