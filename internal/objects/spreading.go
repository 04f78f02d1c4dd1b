package objects

import (
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// spreadingError returns the first reason for which Kueue refuses a podset-topology-spreading, or "".
// It is not left to Rego because Kueue decodes with encoding/json, which ignores the case of keys.
func spreadingError(text string) string {
	var spreading struct {
		WorkloadLabelSelectors []metav1.LabelSelectorRequirement
		Rules                  []struct {
			TopologyKey, EnforcementMode string
			MaxShareAllowingPlacement    any
		}
	}
	if err := json.Unmarshal([]byte(text), &spreading); err != nil {
		return `does not decode; write JSON such as {"rules": [{"topologyKey": "example.com/rack", "maxShareAllowingPlacement": "0.5"}]}`
	}
	if n := len(spreading.Rules); n < 1 || n > 2 {
		return fmt.Sprintf("has %d rules; give 1 or 2", n)
	}
	for i, rule := range spreading.Rules {
		share, isQuantity := parseQuantity(scalarText(rule.MaxShareAllowingPlacement))
		switch {
		case validation.IsQualifiedName(rule.TopologyKey) != nil:
			return fmt.Sprintf("rule %d: topologyKey %.64q is not a label key; name a level of the Topology", i+1, rule.TopologyKey)
		case i > 0 && rule.TopologyKey == spreading.Rules[0].TopologyKey:
			return "both rules have the same topologyKey; give each its own level"
		case !isQuantity || share.Sign() <= 0 || share.CmpInt64(1) >= 0:
			return fmt.Sprintf(`rule %d: maxShareAllowingPlacement is not above 0 and below 1; write a share such as "0.5"`, i+1)
		case !slices.Contains([]string{"", "Required", "Preferred"}, rule.EnforcementMode):
			return fmt.Sprintf("rule %d: enforcementMode %.64q is unknown; use Required or Preferred", i+1, rule.EnforcementMode)
		}
	}
	selectors := spreading.WorkloadLabelSelectors
	if len(selectors) > 1 || len(selectors) == 1 && selectors[0].Operator != metav1.LabelSelectorOpIn {
		return "workloadLabelSelectors may hold only one selector, with the operator In"
	}
	if _, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchExpressions: selectors}); err != nil {
		return "workloadLabelSelectors is not valid; give a label key and one or more label values"
	}
	return ""
}
