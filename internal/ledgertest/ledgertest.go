// Package ledgertest has moved to test/ledgertest.
package ledgertest

import "github.com/topokeeper/topokeeper/test/ledgertest"

type Node = ledgertest.Node

const GPU, Gi = ledgertest.GPU, ledgertest.Gi

var New, Pod, Resources = ledgertest.New, ledgertest.Pod, ledgertest.Resources
