package banditstream

import "time"

// Request is one ad slot to fill. Write a numeric id, user or candidate in decimal.
type Request struct {
	ID         string
	Context    Context
	Candidates []string // nil means all arms, and an empty slice none
	User       string
	TS         int64           // epoch milliseconds; 0 means now
	Default    string          // served in the slice "fallback" in place of an ErrNoChoice
	Seen       map[string]uint // how often this user has seen each arm
}

// Choice is a drawn arm. It refers to the request's Context and Seen, so leave those unchanged until
// Impression has been called.
type Choice struct {
	Arm        string
	Propensity float64
	Slice      string
	Version    uint64
	Group      string
	Parts      map[string]string // of an arm that is a combination; shared, so only read it

	campaign string
	request  Request
	policy   *policy
	eligible armSet
}

// Impression is the event to send when the ad is shown.
type Impression struct {
	ID         string   `json:"id"`
	TS         int64    `json:"ts"`
	Campaign   string   `json:"campaign"`
	Arm        string   `json:"arm"`
	Context    Context  `json:"context"`
	Propensity float64  `json:"propensity"`
	Slice      string   `json:"slice"`
	Version    uint64   `json:"version,omitempty"`
	Group      string   `json:"group,omitempty"`
	Candidates []string `json:"candidates,omitempty"` // the eligible ones
	User       string   `json:"user,omitempty"`
}

// Impression has the request's time if it had one, and otherwise the present.
func (c Choice) Impression() Impression {
	event := Impression{
		ID: c.request.ID, TS: c.request.TS, Campaign: c.campaign, Arm: c.Arm,
		Context: c.request.Context.recordable(), Propensity: c.Propensity, Slice: c.Slice,
		Version: c.Version, Group: c.Group, User: c.request.User,
	}
	event.Context.addExposure(c.request.Seen, c.Arm)
	if event.TS == 0 {
		event.TS = time.Now().UnixMilli()
	}
	for index := 0; c.policy != nil && index < len(c.policy.Arms); index++ {
		if *c.eligible.word(index)>>(index%64)&1 == 1 {
			event.Candidates = append(event.Candidates, *c.policy.Arms[index].Name)
		}
	}
	return event
}

// armSet has a bit for each arm, and allocates only beyond the first 1,024.
type armSet struct {
	first [16]uint64
	rest  []uint64
}

func (s *armSet) word(index int) *uint64 {
	word := index / 64
	if word < len(s.first) {
		return &s.first[word]
	}
	if s.rest == nil {
		s.rest = make([]uint64, maxArms/64+1-len(s.first))
	}
	return &s.rest[word-len(s.first)]
}
