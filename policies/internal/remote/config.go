package remote

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"

	"github.com/open-policy-agent/opa/v1/util"

	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/policies/internal/source"
)

// OPA's own buffer has no limit, and would grow for as long as the log service is down.
const (
	bufferBytes  = 4 << 20
	bufferEvents = 1000
)

var variable = regexp.MustCompile(`\$\{[^}]+\}`)

// readConfig returns the file, with its variables expanded as `opa run` does and with defaults that suit a node.
func (c *Client) readConfig() (map[string]any, error) {
	file := c.options.File
	content, err := source.ReadFile(file)
	if err != nil {
		return nil, err
	}
	for i, line := range strings.Split(content, "\n") {
		for _, v := range variable.FindAllString(line, -1) {
			if _, set := os.LookupEnv(v[2 : len(v)-1]); !set && !strings.HasPrefix(strings.TrimSpace(line), "#") {
				c.Warnings = append(c.Warnings, fmt.Sprintf("%s:%d: the variable %s is not set, so it stands for nothing; set it in the environment", file, i+1, v[2:len(v)-1]))
			}
		}
	}
	content = variable.ReplaceAllStringFunc(content, func(v string) string { return os.Getenv(v[2 : len(v)-1]) })
	var config map[string]any
	if err := util.Unmarshal([]byte(content), &config); err != nil {
		return nil, fmt.Errorf("%s: %w", file, text.ExplainYAML(err, content))
	}
	if config == nil {
		config = map[string]any{}
	}
	if err := adapt(config, c.options); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return config, nil
}

func adapt(config map[string]any, options Options) error {
	// OPA compiles the Rego of these two where it cannot be restricted.
	if config["discovery"] != nil {
		return errors.New("discovery is not supported, as its Rego could reach the network; put bundles, status and decision_logs in this file")
	}
	if config["bundle"] != nil {
		return errors.New("the deprecated key bundle is not supported; use bundles")
	}
	if options.Policy == nil {
		delete(config, "status")
		delete(config, "decision_logs")
	}
	bundles, _ := config["bundles"].(map[string]any)
	for _, entry := range bundles {
		if entry, ok := entry.(map[string]any); ok {
			setDefault(entry, "size_limit_bytes", source.MaxBytes)
			// The last good set holds each bundle already.
			if config["persistence_directory"] == nil {
				delete(entry, "persist")
			}
		}
	}
	if logs, ok := config["decision_logs"].(map[string]any); ok {
		setDefault(logs, "reporting", map[string]any{})
		if reporting, ok := logs["reporting"].(map[string]any); ok {
			boundBuffer(reporting)
		}
	}
	return nil
}

func boundBuffer(reporting map[string]any) {
	// OPA refuses a limit in bytes beside a limit on the rate.
	if reporting["max_decisions_per_second"] != nil {
		setDefault(reporting, "buffer_type", "event")
	}
	if reporting["buffer_type"] == "event" {
		setDefault(reporting, "buffer_size_limit_events", bufferEvents)
	} else if reporting["max_decisions_per_second"] == nil {
		setDefault(reporting, "buffer_size_limit_bytes", bufferBytes)
	}
}

func setDefault(m map[string]any, key string, value any) {
	if m[key] == nil {
		m[key] = value
	}
}

// servicesOf returns the services by name. OPA takes them as a map or as a list.
func servicesOf(config map[string]any) map[string]map[string]any {
	services := map[string]map[string]any{}
	byName, _ := config["services"].(map[string]any)
	for name, entry := range byName {
		services[name], _ = entry.(map[string]any)
	}
	list, _ := config["services"].([]any)
	for _, entry := range list {
		fields, _ := entry.(map[string]any)
		name, _ := fields["name"].(string)
		services[name] = fields
	}
	maps.DeleteFunc(services, func(_ string, fields map[string]any) bool { return fields == nil })
	return services
}
