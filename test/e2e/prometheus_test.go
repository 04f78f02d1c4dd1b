//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

const prometheusAddress = "127.0.0.1:9090"

// startPrometheus runs one with the manual's scrape configuration and the chart's alerts, until the test ends.
func startPrometheus(t *testing.T) {
	t.Helper()
	snippet := regexp.MustCompile("(?s)```yaml\n(- job_name:.*?)```").FindStringSubmatch(readFile(t, repoRoot+"/docs/monitoring.md"))
	if snippet == nil {
		t.Fatal("monitoring.md has no scrape configuration")
	}
	// It runs outside the cluster, so it has no service account.
	scrape := strings.Replace(snippet[1], "role: pod", "role: pod, kubeconfig_file: "+os.Getenv("KUBECONFIG"), 1)
	alerts, err := filepath.Abs(chartDir + "/files/alerts.yaml")
	must(t, err)
	dir := t.TempDir()
	config := fmt.Sprintf("global: {scrape_interval: 5s}\nrule_files: [%s]\nscrape_configs:\n%s", alerts, scrape)
	must(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o644))

	var log strings.Builder
	server := exec.CommandContext(t.Context(), "prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+prometheusAddress)
	server.Dir, server.Stderr = dir, &log
	must(t, server.Start())
	t.Cleanup(func() {
		_ = server.Wait() // It is killed.
		if t.Failed() {
			t.Logf("Prometheus logged:\n%s", &log)
		}
	})
}

// monitoringQueries returns the queries of the dashboard, as Grafana would send them, and those of the alerts.
func monitoringQueries(t *testing.T) (queries []string) {
	t.Helper()
	var dashboard struct {
		Panels     []struct{ Targets []struct{ Expr string } }
		Templating struct{ List []struct{ Query string } }
	}
	must(t, json.Unmarshal([]byte(readFile(t, chartDir+"/files/dashboard.json")), &dashboard))
	grafana := strings.NewReplacer("$__rate_interval", "5m", "$__range", "3h", "$node", nodeName, "$namespace", ".*", "$resource", "cpu")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, grafana.Replace(target.Expr))
		}
	}
	labelValues := regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`)
	for _, variable := range dashboard.Templating.List {
		if labelValues.MatchString(variable.Query) {
			queries = append(queries, labelValues.ReplaceAllString(variable.Query, `$1{$2!=""}`))
		}
	}

	var alerts struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	must(t, yaml.Unmarshal([]byte(readFile(t, chartDir+"/files/alerts.yaml")), &alerts))
	// With bool, a comparison also keeps the series that are healthy. deploy/alerts_test.yaml covers the thresholds.
	unfiltered := strings.NewReplacer(" == ", " == bool ", " > ", " > bool ")
	for _, rule := range alerts.Groups[0].Rules {
		queries = append(queries, unfiltered.Replace(rule.Expr))
	}
	return queries
}

func requireSeries(query string) error {
	response, err := http.PostForm("http://"+prometheusAddress+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []any }
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return err
	}
	if len(answer.Data.Result) == 0 {
		return fmt.Errorf("no data for %s %s", query, answer.Error)
	}
	return nil
}

// testMonitoring needs a guard that has refused a pod. It causes the other faults that have a series only while they last.
func testMonitoring(t *testing.T) {
	startPrometheus(t)
	setVolume(t, "config", map[string]string{"config.yaml": `excludeList: {"*": [memory]}` + "\n"})
	setPolicies(t, map[string]string{
		"void.rego":  "package topokeeper.rules.void\n\nwarn contains \"never\" if to_number(input.container.name) > 0\n",
		"found.rego": "package topokeeper.rules.found\n\nwarn contains \"it runs\" if input.pod.namespace == \"telco\"\n",
	})
	queries := monitoringQueries(t)
	eventually(t, "every query to return data", func() (err error) {
		for _, query := range queries {
			err = errors.Join(err, requireSeries(query))
		}
		return err
	})
	t.Logf("%d queries return data", len(queries))
}
