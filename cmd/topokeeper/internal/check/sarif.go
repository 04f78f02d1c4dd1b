package check

import (
	"cmp"
	"io"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
	"github.com/topokeeper/topokeeper/policies"
	"github.com/topokeeper/topokeeper/policies/manifest"
)

type sarifObject = map[string]any

var sarifLevels = map[policies.Action]string{policies.Deny: "error", policies.Warn: "warning", policies.DryRun: "note"}

// printSARIF writes a report as SARIF 2.1.0. Problems become notifications of a run that did not succeed.
func printSARIF(w io.Writer, report report, rules []policies.Rule, version string) error {
	descriptors, results, notifications := []sarifObject{}, []sarifObject{}, []sarifObject{}
	for _, rule := range rules {
		if level, runs := sarifLevels[rule.At[policies.AtCLI]]; runs {
			descriptors = append(descriptors, sarifObject{
				"id":                   rule.ID,
				"shortDescription":     sarifText(cmp.Or(rule.Title, rule.ID)),
				"fullDescription":      sarifText(cmp.Or(rule.Description, rule.Title, rule.ID)),
				"defaultConfiguration": sarifObject{"level": level},
			})
		}
	}
	for _, f := range report.findings {
		results = append(results, sarifObject{
			"ruleId":    f.Rule,
			"level":     sarifLevels[f.Action],
			"message":   sarifText(objectOfFinding(f) + ": " + f.Message),
			"locations": sarifLocations(f.File, f.Line),
		})
	}
	for _, p := range report.problems {
		notifications = append(notifications, sarifObject{"level": "error", "message": sarifText(p.Cause), "locations": sarifLocations(p.File, p.Line)})
	}
	return output.JSON(w, sarifObject{
		"$schema": "https://json.schemastore.org/sarif-2.1.0.json",
		"version": "2.1.0",
		"runs": []sarifObject{{
			"tool":        sarifObject{"driver": sarifObject{"name": "topokeeper", "version": version, "rules": descriptors}},
			"invocations": []sarifObject{{"executionSuccessful": len(notifications) == 0, "toolExecutionNotifications": notifications}},
			"results":     results,
		}},
	}, "  ")
}

// sarifText keeps "[text](address)" in a user's value from becoming a link.
func sarifText(s string) sarifObject {
	return sarifObject{"text": strings.ReplaceAll(s, "](", "] (")}
}

func sarifLocations(file string, line int) []sarifObject {
	uri := url.URL{Path: filepath.ToSlash(filepath.Clean(file))}
	if filepath.IsAbs(file) {
		uri.Scheme, uri.Path = "file", "/"+strings.TrimPrefix(uri.Path, "/")
	} else if file == manifest.Stdin {
		uri.Path = "stdin"
	}
	location := sarifObject{"artifactLocation": sarifObject{"uri": uri.String()}}
	if line > 0 {
		location["region"] = sarifObject{"startLine": line}
	}
	return []sarifObject{{"physicalLocation": location}}
}
