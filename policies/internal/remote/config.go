package remote

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/open-policy-agent/opa/v1/util"

	"github.com/topokeeper/topokeeper/policies/internal/source"
)

// OPA's own buffer has no limit, and would grow for as long as the log service is down.
const (
	bufferBytes  = 4 << 20
	bufferEvents = 1000
)

var variable = regexp.MustCompile(`\$\{[^}]+\}`)

// readConfig returns the file as JSON, with its variables expanded as `opa run` does and with defaults that suit a node.
func readConfig(options Options) ([]byte, error) {
	text, err := source.ReadFile(options.File)
	if err != nil {
		return nil, err
	}
	text = variable.ReplaceAllStringFunc(text, func(v string) string { return os.Getenv(v[2 : len(v)-1]) })
	var config map[string]any
	if err := util.Unmarshal([]byte(text), &config); err != nil {
		return nil, fmt.Errorf("%s: %w", options.File, err)
	}
	if config == nil {
		config = map[string]any{}
	}
	if err := adapt(config, options); err != nil {
		return nil, fmt.Errorf("%s: %w", options.File, err)
	}
	return json.Marshal(config)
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
			if options.StateDir == "" && config["persistence_directory"] == nil {
				delete(entry, "persist")
			}
		}
	}
	if options.StateDir != "" {
		setDefault(config, "persistence_directory", filepath.Join(options.StateDir, "opa"))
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
