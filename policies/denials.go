package policies

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/topokeeper/topokeeper/policies/decisionlog"
)

const (
	// denialAge is how long a denial is remembered after its last attempt. The kubelet retries within minutes.
	denialAge = time.Hour
	// maxDenials is more containers than a node has.
	maxDenials = 2048
	// recallPages bounds how far back [Engine.RecallDenials] reads. The newest retries are enough.
	recallPages = 32
)

// Denial is a container whose last creation was denied.
type Denial struct {
	Namespace, Pod, UID, Container string
	// Findings has the first message of each rule that denied it.
	Findings []Finding
	// Attempts counts its denials in a row, and Time is that of the last.
	Attempts int
	Time     time.Time
	// Evict says that one of those rules has onDeny: evict, and gave a verdict of its own.
	Evict bool
}

// Denials lists the containers whose last creation was denied within the past hour. Their pods may be gone since.
func (e *Engine) Denials() []Denial {
	settings := e.set().Config
	e.denials.mu.Lock()
	defer e.denials.mu.Unlock()
	var list []Denial
	for _, denial := range e.denials.all {
		denial.Evict = slices.ContainsFunc(denial.Findings, func(f Finding) bool {
			return settings.Evicts(f.Rule) && !strings.HasPrefix(f.Message, onErrorPrefix)
		})
		if time.Since(denial.Time) < denialAge {
			list = append(list, denial)
		}
	}
	slices.SortFunc(list, func(a, b Denial) int {
		return slices.Compare([]string{a.Namespace, a.Pod, a.UID, a.Container}, []string{b.Namespace, b.Pod, b.UID, b.Container})
	})
	return list
}

// RecallDenials learns from a log which containers another process has denied, so that
// a rule which is void at their next attempt keeps its verdict across a restart or an upgrade.
// A later call reads only what has been logged since.
func (e *Engine) RecallDenials(ctx context.Context, log *decisionlog.Log) error {
	filter := decisionlog.Filter{At: string(AtNode), Action: Deny, Since: time.Now().Add(-denialAge), After: e.denials.recalled.Load()}
	pods := map[[2]string]bool{}
	// The other process may have allowed one of these since.
	for _, denial := range e.Denials() {
		pods[[2]string{denial.Namespace, denial.Pod}] = true
	}
	var head int64
	for range recallPages {
		page, err := log.Query(ctx, filter)
		if err != nil {
			return err
		}
		head = cmp.Or(head, page.Head)
		for _, event := range page.Events {
			pods[[2]string{event.Labels[decisionlog.LabelNamespace], event.Labels[decisionlog.LabelName]}] = true
		}
		if filter.Before = page.Next; page.Next == 0 {
			break
		}
	}
	for pod := range pods {
		page, err := log.Query(ctx, decisionlog.Filter{At: filter.At, Namespace: pod[0], Pod: pod[1], After: filter.After, Limit: 32})
		if err != nil {
			return err
		}
		// An allow is committed later than a denial that followed it.
		slices.SortFunc(page.Events, func(a, b Event) int { return a.Timestamp.Compare(b.Timestamp) })
		for _, event := range page.Events {
			d := Decision{Time: event.Timestamp, Input: &Input{}}
			if json.Unmarshal(event.Input, d.Input) == nil && json.Unmarshal(event.Result, &d.Result) == nil {
				e.denials.note(d)
			}
		}
	}
	e.denials.recalled.Store(head)
	return nil
}

// denials holds the [Denial] of each container, by its pod's UID and its name.
type denials struct {
	mu  sync.Mutex
	all map[[2]string]Denial
	// recalled is the position up to which the log has been read.
	recalled atomic.Int64
}

func containerKey(in *Input) (key [2]string, ok bool) {
	if in.At != AtNode || in.Pod == nil || in.Container == nil {
		return key, false
	}
	return [2]string{in.Pod.UID, in.Container.Name}, true
}

// note takes in a decision, unless a later one on the same container is known.
func (t *denials) note(d Decision) {
	key, ok := containerKey(d.Input)
	if !ok {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	last := t.all[key]
	if !d.Time.After(last.Time) {
		return
	}
	if d.Result.Action != Deny {
		delete(t.all, key)
		return
	}
	findings := slices.DeleteFunc(slices.Clone(d.Result.Findings), func(f Finding) bool { return f.Action != Deny })
	findings = slices.Clone(slices.CompactFunc(findings, func(a, b Finding) bool { return a.Rule == b.Rule }))
	if t.all == nil {
		t.all = map[[2]string]Denial{}
	}
	pod := d.Input.Pod
	t.all[key] = Denial{Namespace: pod.Namespace, Pod: pod.Name, UID: pod.UID, Container: key[1], Findings: findings, Attempts: last.Attempts + 1, Time: d.Time}
	if len(t.all) > maxDenials {
		delete(t.all, slices.MinFunc(slices.Collect(maps.Keys(t.all)), func(a, b [2]string) int { return t.all[a].Time.Compare(t.all[b].Time) }))
	}
}

// lastVerdict returns the message with which a rule last denied the input's container.
func (t *denials) lastVerdict(in *Input, rule string) (message string, denied bool) {
	key, ok := containerKey(in)
	if !ok {
		return "", false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, f := range t.all[key].Findings {
		if f.Rule == rule && !strings.HasPrefix(f.Message, onErrorPrefix) {
			return strings.TrimPrefix(f.Message, lastVerdictPrefix), true
		}
	}
	return "", false
}
