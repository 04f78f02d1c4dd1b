package main

import (
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestAgent(t *testing.T) { transcripts(t, "agent", testscript.Params{}) }

func TestAcceptNFD(t *testing.T) {
	for line, want := range map[string]string{
		"topokeeper -no-publish -sleep-interval=3s -v 2": "agent --no-publish --sleep-interval=3s --v 2",
		"topokeeper agent -config -oneshot -o json":      "agent --config -oneshot -o json",
		"/bin/nfd-topology-updater":                      "agent",
		"topokeeper -version":                            "version",
		"topokeeper":                                     "",
		"topokeeper --help":                              "--help",
		"topokeeper --kubeconfig k decisions -n default": "--kubeconfig k decisions -n default",
	} {
		if got := strings.Join(acceptNFD(strings.Fields(line)), " "); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
