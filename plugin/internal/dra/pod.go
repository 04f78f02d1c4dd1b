package dra

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/topokeeper/topokeeper/internal/ruleinput"
	"github.com/topokeeper/topokeeper/policies"
)

// use is a container's use of one request of a claim or, if request is empty, of all.
type use struct{ claim, request string }

func (u use) covers(a policies.Allocation) bool {
	return u.claim == a.Claim && (u.request == "" || u.request == a.Request || u.request == resourceclaim.BaseRequestRef(a.Request))
}

func claimsIn(uses []use) []string {
	var claims []string
	for _, u := range uses {
		claims = append(claims, u.claim)
	}
	slices.Sort(claims)
	return slices.Compact(claims)
}

// usesOf returns what a container uses. Known is false while a claim from a template has no name.
func usesOf(pod *corev1.Pod, container string) (uses []use, known bool) {
	spec, _ := ruleinput.Spec(pod, container)
	if spec == nil {
		return nil, pod != nil
	}
	for _, wanted := range spec.Resources.Claims {
		i := slices.IndexFunc(pod.Spec.ResourceClaims, func(c corev1.PodResourceClaim) bool { return c.Name == wanted.Name })
		if i < 0 {
			return nil, false
		}
		name, _, err := resourceclaim.Name(pod, &pod.Spec.ResourceClaims[i])
		if err != nil {
			return nil, false
		}
		if name != nil { // Otherwise the claim was not needed.
			uses = append(uses, use{*name, wanted.Request})
		}
	}
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		for _, mapping := range extended.RequestMappings {
			if mapping.ContainerName == container {
				uses = append(uses, use{extended.ResourceClaimName, mapping.RequestName})
			}
		}
	}
	return uses, true
}
