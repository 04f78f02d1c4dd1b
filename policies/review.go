package policies

import (
	"context"
	"slices"
	"time"
)

// Review is [Engine.Decide], except that in an update it leaves out what the old object violated already.
// Otherwise a bad object could not even lose its finalizers or scheduling gates.
func (e *Engine) Review(ctx context.Context, in *Input) Decision {
	return e.ReviewAt(ctx, in, time.Now())
}

// ReviewAt is to [Engine.Review] as [Engine.DecideAt] is to [Engine.Decide].
func (e *Engine) ReviewAt(ctx context.Context, in *Input, now time.Time) Decision {
	start := time.Now()
	d := e.judge(ctx, in, now)
	if in.OldObject != nil && len(d.Result.Findings) > 0 {
		e.forgive(ctx, in, &d.Result, now)
	}
	e.metrics.decided(in.At, d.Result, time.Since(start))
	return d
}

// forgive removes the findings that the old object would get if it were created.
func (e *Engine) forgive(ctx context.Context, in *Input, result *Result, now time.Time) {
	old := Cluster{Version: in.KubernetesVersion, Gates: in.Gates}.Input(in.At, in.OldObject, nil)
	if in.Context != nil {
		// The devices are the new object's.
		old.Context = &Context{Topologies: in.Context.Topologies}
	}
	before := e.judge(ctx, old, now).Result
	result.Keep(func(f Finding) bool {
		void := slices.ContainsFunc(result.Void, func(v Void) bool { return v.Rule == f.Rule })
		return void || !slices.Contains(before.Findings, f)
	})
}

// Keep removes the findings for which keep is false, and sets the action by those that are left.
func (r *Result) Keep(keep func(Finding) bool) {
	r.Findings = slices.DeleteFunc(r.Findings, func(f Finding) bool { return !keep(f) })
	r.Action = Allow
	for _, f := range r.Findings {
		if slices.Index(ruleActions, f.Action) > slices.Index(ruleActions, r.Action) {
			r.Action = f.Action
		}
	}
}
