// Package fittext puts a verdict into one line, for an Event or a refusal that the pod's owner will read.
package fittext

import (
	"fmt"
	"slices"
	"strings"

	"github.com/topokeeper/topokeeper/internal/text"
	"github.com/topokeeper/topokeeper/nrt"
)

// MaxBytes is the limit of an Event's message in the events.k8s.io API.
const MaxBytes = 1024

// Sentence gives the cause and the remedies, with as many shortages between them as [MaxBytes] allows.
// It names no pod outside namespace. It is empty for a pod that fits.
func Sentence(fit nrt.Fit, namespace string) string {
	if fit.Why == "" {
		return ""
	}
	fit = ForNamespace(fit, namespace)
	head, tail := strings.ToUpper(fit.Why[:1])+fit.Why[1:]+".", ""
	if fit.Verdict == nrt.CannotTell {
		head = "Cannot tell why: " + fit.Why + "."
	}
	if remedies := fit.Remedies(); len(remedies) > 0 {
		tail = " To fit, " + strings.Join(remedies, ", or ") + "."
	}
	const more = " The decision log has %d more shortages."
	for i, s := range fit.Shortages {
		line := " " + s.String() + "."
		if len(head)+len(line)+len(more)+2+len(tail) > MaxBytes {
			head += fmt.Sprintf(more, len(fit.Shortages)-i)
			break
		}
		head += line
	}
	return text.Clip(head+tail, MaxBytes)
}

// ForNamespace returns fit without the names of pods in other namespaces.
// What they hold is summed, and those that would have to move are counted.
func ForNamespace(fit nrt.Fit, namespace string) nrt.Fit {
	foreign := func(key string) bool { return !strings.HasPrefix(key, namespace+"/") }
	fit.Shortages = slices.Clone(fit.Shortages)
	for i, s := range fit.Shortages {
		var holders []nrt.Holder
		others := nrt.Holder{Pod: "pods in other namespaces"}
		for _, h := range s.Holders {
			if foreign(h.Pod) {
				others.Amount.Add(h.Amount)
			} else {
				holders = append(holders, h)
			}
		}
		if len(holders) < len(s.Holders) {
			holders = append(holders, others)
		}
		fit.Shortages[i].Holders = holders
	}
	own := slices.DeleteFunc(slices.Clone(fit.Move), foreign)
	switch others := len(fit.Move) - len(own); {
	case others == 1:
		fit.Move = slices.Concat(own, []string{"a pod in another namespace"})
	case others > 1:
		fit.Move = slices.Concat(own, []string{fmt.Sprint(others, " pods in other namespaces")})
	}
	return fit
}
