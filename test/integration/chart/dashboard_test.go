//go:build integration

package chart

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestDashboardQueriesArePromQL(t *testing.T) {
	need(t, "promtool")
	text, err := os.ReadFile(chartDir + "/files/dashboard.json")
	if err != nil {
		t.Fatal(err)
	}
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	if err := json.Unmarshal(text, &dashboard); err != nil {
		t.Fatal(err)
	}
	grafana := strings.NewReplacer("$__rate_interval", "5m", "$__range", "3h")
	var rules []map[string]string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, map[string]string{"alert": panel.Title, "expr": grafana.Replace(target.Expr)})
		}
	}
	file, err := json.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
	if err != nil {
		t.Fatal(err)
	}
	check := exec.Command("promtool", "check", "rules", "--lint=none", "/dev/stdin")
	check.Stdin = bytes.NewReader(file)
	if out, err := check.CombinedOutput(); err != nil || len(rules) == 0 {
		t.Errorf("promtool on %d queries: %v\n%s", len(rules), err, out)
	}
}
