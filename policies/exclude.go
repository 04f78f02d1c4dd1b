package policies

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/topokeeper/topokeeper/internal/objects"
	"github.com/topokeeper/topokeeper/policies/internal/erase"
	"github.com/topokeeper/topokeeper/policies/internal/ruleset"
	"github.com/topokeeper/topokeeper/policies/internal/term"
)

// minExcludeTimeout is longer than a decision's, as the input holds every pod and no container waits.
const minExcludeTimeout = time.Second

// Exclude says what to leave out of the published object. A set whose rules
// fail keeps its last value, which comes with the error. The lists are never nil.
func (e *Engine) Exclude(ctx context.Context, in *ExcludeInput) (Exclusions, error) {
	set := e.set()
	e.excluding.Lock()
	defer e.excluding.Unlock()
	answers, err := e.evaluateExclusions(ctx, set, in)
	if err == nil {
		last := e.excluded
		e.excluded = map[string][]string{}
		for i, answer := range answers {
			rule := set.Exclude[i]
			name := strings.TrimPrefix(rule.ID, "exclude.")
			e.excluded[name] = answer.Value[0]
			if answer.Err != nil {
				e.excluded[name] = last[name]
				reason := voidReason(answer.Err, func() bool {
					eraser := erase.Eraser{Keys: set.Config.EraseKeys}
					eraser.ExcludeInput(*in)
					return eraser.Count() > 0
				})
				e.noteVoid(rule, "", answer.Err, reason)
				err = errors.Join(err, fmt.Errorf("topokeeper.exclude.%s: %s", name, reason))
			}
		}
	}
	return Exclusions{
		Resources: append([]string{}, e.excluded["resources"]...),
		Pods:      append([]string{}, e.excluded["pods"]...),
	}, err
}

func (e *Engine) evaluateExclusions(ctx context.Context, set *ruleset.Set, in *ExcludeInput) ([]ruleset.Answer, error) {
	if len(set.Exclude) == 0 {
		return nil, nil
	}
	rest := ExcludeInput{Resources: append([]string{}, in.Resources...), Pods: []Pod{}}
	if set.ExcludeReadsPods {
		rest.Pods = append(rest.Pods, in.Pods...)
		for i := range rest.Pods {
			rest.Pods[i].TAS = objects.DecodeTAS(rest.Pods[i].Annotations)
		}
	}
	converted, err := term.Of(&rest)
	if err != nil {
		return nil, err
	}
	if _, err := e.addNode(converted, in.Node); err != nil {
		return nil, err
	}
	return set.Evaluate(ctx, max(e.options.Timeout, minExcludeTimeout), "", set.Exclude, converted, time.Now()), nil
}
