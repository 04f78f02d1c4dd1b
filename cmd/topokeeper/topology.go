package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/topokeeper/topokeeper/cmd/topokeeper/internal/picture"
	"github.com/topokeeper/topokeeper/nrt"
	"github.com/topokeeper/topokeeper/policies"
)

// nodeTopology is what topology prints of a node as JSON.
type nodeTopology struct {
	*nrt.Ledger
	DRADevices []policies.Device `json:"draDevices,omitempty"`
	// Largest has an entry for each zone.
	Largest []map[string]int64 `json:"largestPod,omitempty"`
}

func topologyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "topology",
		Short: "Draw a node's zones and who holds what, or list many nodes",
		Long: `Draw a node's zones and who holds what, or list many nodes.

One node is drawn: each core is a group of marks, one for each of its threads.
Several get a row each, with the largest pod that still fits in one zone.`,
		Example: "  topokeeper topology --node worker-3\n  topokeeper topology -l pool=gpu",
		Args:    cobra.NoArgs,
	}
	source, out := nodeSourceFlags(cmd), outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		answers, err := source.statuses(cmd.Context())
		if err != nil {
			return err
		}
		statuses, failures := answered(answers)
		if len(statuses) == 0 {
			return failures
		}
		source.warnIfStale(statuses)
		var nodes []nodeTopology
		for _, status := range statuses {
			nodes = append(nodes, nodeTopology{status.Ledger, status.DRADevices, status.Ledger.Largest()})
		}
		return errors.Join(failures, out.print(cmd.OutOrStdout(), nodes, func() error {
			if len(answers) > 1 {
				return printTable(cmd.OutOrStdout(), topologyRows(nodes))
			}
			colour := term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
			_, err := io.WriteString(cmd.OutOrStdout(), picture.Draw(nodes[0].Ledger, nodes[0].DRADevices, colour))
			return err
		}))
	}
	return cmd
}

func topologyRows(nodes []nodeTopology) [][]string {
	rows := [][]string{{"NODE", "POLICY", "SCOPE", "ZONES", "FREE CPUS", "LARGEST POD IN ONE ZONE"}}
	for _, node := range nodes {
		var free []string
		for _, zone := range node.Zones {
			if len(zone.CPUs) > 0 && node.Kubelet.CPUPolicy == "static" {
				free = append(free, strconv.FormatInt(zone.Resources["cpu"].Available, 10))
			}
		}
		rows = append(rows, []string{
			node.Node, cmp.Or(node.Kubelet.TopologyPolicy, "unknown"), cmp.Or(node.Kubelet.TopologyScope, "-"), strconv.Itoa(len(node.Zones)),
			cmp.Or(strings.Join(free, "+"), "-"), roomiestZone(node.Largest),
		})
	}
	return rows
}

// roomiestZone describes the zone with the most devices left, then CPUs, then
// memory. One that has no CPU left to go with its devices comes last.
func roomiestZone(zones []map[string]int64) string {
	rank := func(amounts map[string]int64) []int64 {
		var devices int64
		for name, amount := range amounts {
			if strings.Contains(name, "/") {
				devices += amount
			}
		}
		return []int64{min(1, amounts["cpu"]), devices, amounts["cpu"], amounts["memory"]}
	}
	best := 0
	for i := range zones {
		if slices.Compare(rank(zones[i]), rank(zones[best])) > 0 {
			best = i
		}
	}
	if len(zones) == 0 || len(zones[best]) == 0 {
		return "-"
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(zones[best])) {
		if amount := zones[best][name]; amount > 0 || !strings.HasPrefix(name, "hugepages-") {
			parts = append(parts, name+" "+nrt.Readable(nrt.Quantity(name, amount)))
		}
	}
	return fmt.Sprintf("%s (%s)", strings.Join(parts, ", "), nrt.ZoneName(best))
}
