package banditstream

import (
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// Health says how fresh a policy is. Age is the time since it was last known to be current.
type Health struct {
	Version uint64
	Age     time.Duration
	Problem error
}

type policies map[string]*policy

type refusal struct {
	reason error
	since  time.Time
}

// store holds the last good policy of each campaign. Writers replace the map whole, so that
// choosing takes no lock.
type store struct {
	current atomic.Pointer[policies]

	writing     sync.Mutex
	refusals    map[string]refusal // under "" if the document named no campaign
	confirmedAt time.Time
	outage      error
}

func (s *store) policy(campaign string) *policy {
	if held := s.current.Load(); held != nil {
		return (*held)[campaign]
	}
	return nil
}

func (s *store) copy() policies {
	next := policies{}
	if held := s.current.Load(); held != nil {
		maps.Copy(next, *held)
	}
	return next
}

func (held policies) admit(document []byte) error {
	p, err := parse(document)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrBadDocument, err)
	}
	if old := held[*p.Campaign]; old != nil && *p.Version < *old.Version {
		return fmt.Errorf("%w: version %d is older than %d", ErrBadDocument, *p.Version, *old.Version)
	}
	held[*p.Campaign] = p
	return nil
}

// Update takes a JSON document, or returns an ErrBadDocument and keeps the one in use.
func (s *store) Update(document []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	next := s.copy()
	if err := next.admit(document); err != nil {
		return err
	}
	s.current.Store(&next)
	s.confirmedAt = time.Now()
	return nil
}

func (s *store) refusedAny() bool {
	s.writing.Lock()
	defer s.writing.Unlock()
	return len(s.refusals) > 0
}

// replaceAll takes the documents of all but the unchanged campaigns; any others are deleted.
func (s *store) replaceAll(documents []json.RawMessage, unchanged []string) {
	s.writing.Lock()
	defer s.writing.Unlock()
	next, present, refusals := s.copy(), map[string]bool{}, map[string]refusal{}
	for _, campaign := range unchanged {
		present[campaign] = true
	}
	for _, document := range documents {
		var head struct{ Campaign string }
		_ = json.Unmarshal(document, &head) // admit reports what is wrong
		present[head.Campaign] = true
		if err := next.admit(document); err != nil {
			since := time.Now()
			if earlier, found := s.refusals[head.Campaign]; found {
				since = earlier.since
			}
			refusals[head.Campaign] = refusal{fmt.Errorf("campaign %q: %w", head.Campaign, err), since}
		}
	}
	// A document that cannot even be named may be that of a campaign which seems absent.
	if !present[""] {
		maps.DeleteFunc(next, func(campaign string, _ *policy) bool { return !present[campaign] })
	}
	s.current.Store(&next)
	s.refusals = refusals
}

// record notes how the last call to the gateway ended.
func (s *store) record(outage error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.outage = outage; outage == nil {
		s.confirmedAt = time.Now()
	}
}

// Health describes one campaign's policy or, for "", the stalest of them all.
func (s *store) Health(campaign string) Health {
	s.writing.Lock()
	defer s.writing.Unlock()
	health := Health{Age: time.Since(s.confirmedAt), Problem: s.outage}
	for name, refused := range s.refusals {
		if campaign == "" || name == "" || name == campaign {
			health.Age = max(health.Age, time.Since(refused.since))
			if health.Problem == nil {
				health.Problem = refused.reason
			}
		}
	}
	if p := s.policy(campaign); p != nil {
		health.Version = *p.Version
	}
	return health
}
