package kubelet

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	"k8s.io/client-go/rest"
)

// ConfigSource finds the kubelet's configuration.
type ConfigSource struct {
	// URI is https://host:port/configz or file:///path. If it is empty, only File is tried.
	URI string
	// Dir is the kubelet's directory, or empty.
	Dir string
	// File is read when configz fails. The default is config.yaml in Dir.
	File string
	// DropIns is a directory whose files are merged over File, or over the file that URI names.
	DropIns string

	Node string
	// Cluster gives the CA and the credentials. It may be nil.
	Cluster *rest.Config
	// TokenFile, if it exists, takes the place of Cluster's token.
	TokenFile string
	// CAFile holds further authorities for the kubelet's serving certificate.
	CAFile string
	// ViaProxy asks for configz through the API server, in place of an https URI.
	ViaProxy bool
}

// check refuses settings that could never be read.
func (s *ConfigSource) check() error {
	uri, err := url.Parse(s.URI)
	if err != nil || s.URI != "" && uri.Scheme != "https" && uri.Scheme != "file" {
		return errors.New("--kubelet-config-uri must be https://host:10250/configz or file:///path")
	}
	if s.ViaProxy && s.Cluster == nil {
		return errors.New("--kubelet-config-via-proxy needs a cluster; set --kubeconfig")
	}
	return nil
}

// read returns the configuration. If configz fails, it reads the files and says so in the Note.
// The files miss the kubelet's flags, so with waitForConfigz it reads them only if the kubelet
// refuses, and not if the kubelet is merely unreachable.
func (s *ConfigSource) read(ctx context.Context, waitForConfigz bool) (Config, error) {
	const remedy = "set --kubelet-config-uri to the kubelet's configz, or --kubelet-config-file to its configuration file"
	uri, err := url.Parse(s.URI)
	if err != nil {
		return Config{}, err
	}
	if uri.Scheme == "file" {
		config, err := readConfigFiles(filepath.Clean(uri.Host+uri.Path), s.DropIns)
		if err != nil {
			return Config{}, fmt.Errorf("%w; %s", err, remedy)
		}
		return config, nil
	}

	cause := errors.New("no address for configz, as NODE_ADDRESS is not set")
	if s.URI != "" || s.ViaProxy {
		var config Config
		if config, cause = s.configz(ctx, uri); cause == nil || waitForConfigz && !errors.Is(cause, errRefused) {
			return config, cause
		}
	}
	file := s.File
	if file == "" {
		if s.Dir == "" {
			return Config{}, fmt.Errorf("%w; %s", cause, remedy)
		}
		file = filepath.Join(s.Dir, "config.yaml")
	}
	config, err := readConfigFiles(file, s.DropIns)
	if err != nil {
		return Config{}, fmt.Errorf("%w; and %w; %s", cause, err, remedy)
	}
	missed := "flags"
	if s.DropIns == "" {
		missed = "flags and drop-ins"
	}
	config.Note = fmt.Sprintf("read %s, which misses the kubelet's %s, because: %v", config.Source, missed, cause)
	return config, nil
}
