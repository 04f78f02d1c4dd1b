package sandbox

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

const timeout = 250 * time.Millisecond

// pair runs a task that does as it is told beside one that answers at once, on a fake clock.
type pair struct {
	t        *testing.T
	breakers []*Breaker
	subject  string
}

func inBubble(t *testing.T, test func(pair)) {
	synctest.Test(t, func(t *testing.T) {
		test(pair{t, []*Breaker{{}, {}}, "pod"})
		time.Sleep(24 * time.Hour)
	})
}

func (p pair) run(ctx context.Context, first func(*Task), want error) {
	p.t.Helper()
	start := time.Now()
	got := Run(ctx, timeout, p.subject, p.breakers, func() Worker[int] {
		return func(i int, task *Task) (int, error) {
			if i == 0 {
				first(task)
			}
			return i, nil
		}
	})
	if !errors.Is(got[0].Err, want) || got[1] != (Outcome[int]{Value: 1}) {
		p.t.Errorf("got %v, want %v and an answer", got, want)
	}
	if deadline, ok := ctx.Deadline(); time.Since(start) > timeout || ok && time.Now().After(deadline) {
		p.t.Errorf("answered after %s", time.Since(start))
	}
	time.Sleep(timeout)
}

func quick(*Task) {}

func slow(task *Task) {
	for !task.Cancelled() {
		time.Sleep(time.Millisecond)
	}
}

// stuck is a task inside one long call.
func stuck(*Task) { time.Sleep(time.Hour) }

func TestThreeOverrunsInARowSuspendForAWhile(t *testing.T) {
	inBubble(t, func(p pair) {
		ctx := p.t.Context()
		p.run(ctx, slow, ErrTime)
		p.run(ctx, slow, ErrTime)
		p.run(ctx, quick, nil)
		for range Strikes {
			p.run(ctx, slow, ErrTime)
		}
		p.run(ctx, quick, ErrSuspended)
		time.Sleep(Suspension)
		p.run(ctx, slow, ErrTime)
		p.run(ctx, quick, ErrSuspended)
		time.Sleep(Suspension)
		p.run(ctx, quick, nil)
		p.run(ctx, slow, ErrTime)
		p.run(ctx, quick, nil)
	})
}

func TestOneSubjectSuspendsATaskForItselfAlone(t *testing.T) {
	inBubble(t, func(p pair) {
		ctx, other := p.t.Context(), p
		other.subject = "other"
		for _, task := range []func(*Task){slow, stuck} {
			for range Strikes {
				p.run(ctx, task, ErrTime)
			}
			p.run(ctx, quick, ErrSuspended)
			other.run(ctx, quick, nil)
			p.subject += "'"
		}
	})
}

func TestSeveralSubjectsSuspendATaskForAll(t *testing.T) {
	inBubble(t, func(p pair) {
		for _, p.subject = range []string{"a", "a", "b", "c"} {
			p.run(p.t.Context(), slow, ErrTime)
		}
		p.subject = "d"
		p.run(p.t.Context(), quick, ErrSuspended)
		time.Sleep(Suspension)
		p.run(p.t.Context(), quick, nil)
	})
}

func TestStuckTasksDoNotPileUp(t *testing.T) {
	inBubble(t, func(p pair) {
		ctx := p.t.Context()
		for range Strikes {
			p.run(ctx, quick, nil)
			p.run(ctx, stuck, ErrTime)
		}
		time.Sleep(2 * Suspension)
		p.run(ctx, quick, ErrSuspended)
		time.Sleep(time.Hour)
		p.run(ctx, quick, nil)
	})
}

func TestAnImpatientCallerCountsOnlyAgainstAStuckTask(t *testing.T) {
	inBubble(t, func(p pair) {
		for _, task := range []func(*Task){slow, stuck} {
			for range Strikes {
				ctx, cancel := context.WithTimeout(p.t.Context(), 10*time.Millisecond)
				p.run(ctx, task, ErrTime)
				cancel()
			}
		}
		p.run(p.t.Context(), quick, ErrSuspended)
	})
}

func TestOneStallCountsOnce(t *testing.T) {
	inBubble(t, func(p pair) {
		for range 2 * Strikes {
			go p.run(p.t.Context(), slow, ErrTime)
		}
		time.Sleep(time.Second)
		p.run(p.t.Context(), quick, nil)
	})
}

func TestAPanicIsAnError(t *testing.T) {
	got := Run(t.Context(), time.Minute, "", []*Breaker{{}}, func() Worker[int] {
		return func(int, *Task) (int, error) { panic("boom") }
	})
	if got[0].Err == nil || got[0].Err.Error() != "panic: boom" {
		t.Errorf("got %v", got)
	}
}
