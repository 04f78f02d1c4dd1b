package remote

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// prepareCache gives OCI downloads an empty cache that can be written. OPA panics on one that is damaged or
// unwritable, and never mends a damaged layer. Starting empty costs one download, while the last good set serves.
func (c *Client) prepareCache(config map[string]any) {
	c.cleanUp = func() {}
	services := servicesOf(config)
	bundles, _ := config["bundles"].(map[string]any)
	var fromOCI []string
	for name, entry := range bundles {
		fields, _ := entry.(map[string]any)
		for serviceName, service := range services {
			if strings.EqualFold(fmt.Sprint(service["type"]), "oci") && (fields["service"] == serviceName || fields["service"] == nil) {
				fromOCI = append(fromOCI, name)
			}
		}
	}
	if fromOCI == nil {
		return
	}
	dir, _ := config["persistence_directory"].(string)
	if dir == "" && c.options.StateDir != "" {
		dir = filepath.Join(c.options.StateDir, "opa")
		_ = os.RemoveAll(dir) // What remains makes emptyCache fail.
	}
	err := fs.ErrNotExist
	if dir != "" {
		err = emptyCache(dir)
	}
	if err != nil {
		var tempErr error
		if dir, tempErr = os.MkdirTemp("", "topokeeper-"); tempErr == nil {
			c.cleanUp = func() { _ = os.RemoveAll(dir) }
			tempErr = emptyCache(dir)
		}
		if tempErr != nil {
			c.unusable = map[string]error{}
			for _, name := range fromOCI {
				delete(bundles, name)
				c.unusable[name] = fmt.Errorf("bundle %s: nowhere to keep an OCI download: %w, and %w; make --state-dir writable, and restart", name, err, tempErr)
			}
			return
		}
	}
	config["persistence_directory"] = dir
}

func emptyCache(dir string) error {
	cache := filepath.Join(dir, "oci")
	probe := filepath.Join(cache, "probe")
	return cmp.Or(os.RemoveAll(cache), os.MkdirAll(cache, 0o700), os.WriteFile(probe, make([]byte, 16<<10), 0o600), os.Remove(probe))
}
