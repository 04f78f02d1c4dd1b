package doctor

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/nodes"
	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/output"
)

func TestAnInterruptedRunGivesNoDiagnosis(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	var out strings.Builder
	cmd := &cobra.Command{}
	cmd.SetContext(ctx)
	cmd.SetOut(&out)
	source, format := nodes.Flags(cmd), output.Flag(cmd)
	if err := cmd.ParseFlags([]string{"--state-dir", t.TempDir(), "--kubeconfig", "missing"}); err != nil {
		t.Fatal(err)
	}
	if err := Run(cmd, source, format); !errors.Is(err, context.Canceled) || out.Len() > 0 {
		t.Errorf("it returned %v, and printed:\n%s", err, &out)
	}
}
