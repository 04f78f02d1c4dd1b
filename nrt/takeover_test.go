package nrt

import (
	"testing"
	"time"
)

func TestRivalry(t *testing.T) {
	var r rivalry
	now := time.Unix(0, 0)
	after := func(d time.Duration) time.Time { now = now.Add(d); return now }
	for range 10 {
		if r.overwritten("kubectl-edit", after(2*time.Minute)); r.yielding(now) || r.written(now) != nil {
			t.Fatal("it yields to edits that are minutes apart")
		}
	}
	for i := range 4 {
		if r.overwritten("nfd", after(time.Minute)); r.yielding(now) != (i == 3) {
			t.Fatalf("after %d overwrites a minute apart, yielding = %t", i+1, r.yielding(now))
		}
	}
	if !r.yielding(after(2*time.Minute)) || r.yielding(after(time.Minute)) {
		t.Fatal("the first wait is not the three minutes that the overwrites took")
	}
	if r.written(now) == nil {
		t.Fatal("the trial write ended the rivalry at once")
	}
	if r.overwritten("nfd", after(time.Minute)); !r.yielding(after(5*time.Minute)) || r.yielding(after(time.Minute)) {
		t.Fatal("the second wait is not twice the first")
	}
	if r.written(now) == nil || r.written(after(5*time.Minute)) == nil || r.written(after(time.Minute)) != nil {
		t.Fatal("the rivalry must end when, and only when, the trial write has stood for the wait")
	}
}
