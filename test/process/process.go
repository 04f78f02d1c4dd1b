// Package process builds topokeeper and runs it as users do.
package process

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
)

// Build compiles the binary into dir and returns its path. It has the race detector if the caller does.
func Build(dir string) (string, error) {
	path := filepath.Join(dir, "topokeeper")
	args := []string{"build", "-tags=grpcnotrace", "-ldflags=-s -w", "-o", path} // As for a release.
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	if out, err := exec.Command("go", append(args, "github.com/topokeeper/topokeeper/cmd/topokeeper")...).CombinedOutput(); err != nil {
		return "", fmt.Errorf("building topokeeper: %w\n%s", err, out)
	}
	return path, nil
}

// Command returns a command that knows the node's name, has no kubeconfig of the caller's, and dies with the caller.
func Command(binary, node string, args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
	cmd.Env = []string{"NODE_NAME=" + node, "KUBERNETES_NAMESPACE=topokeeper", "KUBECONFIG=" + os.DevNull, "GORACE=halt_on_error=1"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Get returns the body of a page such as /readyz, and an error unless its status is 200.
func Get(ctx context.Context, address, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}
