package sandbox

import (
	"cmp"
	"maps"
	"sync"
	"time"
)

const (
	// Strikes is how many overruns in a row suspend a task for one subject, and for how many subjects in a row it must overrun to be suspended for all.
	Strikes = 3
	// Suspension is how long that lasts.
	Suspension = time.Minute
	// forgetAfter is how long a subject's overruns are remembered.
	forgetAfter = 10 * Suspension
)

// Breaker remembers a task's overruns from one run to the next. The zero value is ready.
type Breaker struct {
	mu       sync.Mutex
	all      streak
	subjects map[string]*streak
	// slowFor holds the subjects that all has counted.
	slowFor map[string]bool
	// strays counts, by subject, the runs that were told to stop and have not yet.
	strays map[string]int
}

// streak is a series of overruns with no success among them.
type streak struct {
	count int
	last  time.Time
}

// add says whether the overrun counted. Runs that overlap count once: one stall of the whole process makes them all late.
func (s *streak) add(started, now time.Time) bool {
	if started.Before(s.last) {
		return false
	}
	s.count, s.last = s.count+1, now
	return true
}

// suspends leaves the count standing, so that a task still slow after its suspension costs one more overrun and not three.
func (s *streak) suspends(now time.Time) bool {
	return s != nil && s.count >= Strikes && now.Before(s.last.Add(Suspension))
}

// Suspended says whether the task is not to be started for a subject. With "", it says whether that holds for all.
func (b *Breaker) Suspended(subject string, now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.all.suspends(now) || len(b.strays) >= Strikes || b.subjects[subject].suspends(now) || b.strays[subject] >= Strikes
}

func (b *Breaker) succeeded(subject string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.all.count = 0
	clear(b.slowFor)
	delete(b.subjects, subject)
}

// overran counts an overrun, and a stray run until [Breaker.stopped] is called.
func (b *Breaker) overran(subject string, started, now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.subjects == nil {
		b.subjects, b.slowFor, b.strays = map[string]*streak{}, map[string]bool{}, map[string]int{}
	}
	b.strays[subject]++
	maps.DeleteFunc(b.subjects, func(_ string, s *streak) bool { return now.Sub(s.last) > forgetAfter })
	b.subjects[subject] = cmp.Or(b.subjects[subject], &streak{})
	b.subjects[subject].add(started, now)
	if b.all.count >= Strikes {
		b.all.add(started, now)
	} else if !b.slowFor[subject] && b.all.add(started, now) {
		b.slowFor[subject] = true
	}
}

func (b *Breaker) stopped(subject string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.strays[subject]--; b.strays[subject] == 0 {
		delete(b.strays, subject)
	}
}
