package banditstream

import (
	"sort"
	"time"
)

func (p *policy) groupOf(request *Request) *group {
	unit := request.User
	if unit == "" {
		unit = request.ID
	}
	if len(p.Groups) == 1 || unit == "" {
		return &p.Groups[len(p.Groups)-1]
	}
	ticket, index := p.groupSalt.hash(unit), 0
	for ticket >= p.Groups[index].ticketEnd {
		index++
	}
	return &p.Groups[index]
}

// enter fills a lottery for the request.
func (p *policy) enter(l *lottery, g *group, request *Request) error {
	if p.Paused {
		return ErrPaused
	}
	l.offered = resized(l.offered, len(p.Arms))
	clear(l.offered)
	for _, name := range request.Candidates {
		if index, known := p.indexes[name]; known {
			l.offered[index] = true
		}
	}
	ts := request.TS
	if ts == 0 && p.scheduled {
		ts = time.Now().UnixMilli()
	}
	l.eligible = l.eligible[:0]
	for index := range p.Arms {
		offered := request.Candidates == nil || l.offered[index]
		if offered && p.Arms[index].admits(request, float64(ts)) {
			l.eligible = append(l.eligible, index)
		}
	}
	if len(l.eligible) == 0 {
		return ErrNoEligibleArm
	}
	if g.Tree.Scores != nil && l.contest.hold(g.Tree.Scores, p.Arms, l.eligible, request) {
		l.shareOut(p, &l.contest.leaf, *g.Explore)
	} else {
		l.shareOut(p, g.Tree.leaf(request.Context), *g.Explore)
	}
	return nil
}

func (a *arm) admits(request *Request, ts float64) bool {
	if a.Paused || a.cap == 0 || ts < *a.Starts || ts >= *a.Ends {
		return false
	}
	if a.FrequencyCap != nil && a.timesSeen(request) >= float64(*a.FrequencyCap) {
		return false
	}
	for _, c := range a.conditions {
		if !c.holds(request.Context[c.field]) {
			return false
		}
	}
	return true
}

func (c *condition) holds(value any) bool {
	if c.Values != nil {
		_, listed := byCategory(c.categories, value)
		return listed
	}
	number, present := asNumber(value)
	return present && *c.Min <= number && number <= *c.Max
}

func (n *node) leaf(context Context) *node {
	for n.Weights == nil {
		n = n.Children[n.pick(context)]
	}
	return n
}

func (f *fork) pick(context Context) uint {
	value := context[*f.Field]
	if f.Edges == nil {
		if listed, found := byCategory(f.Values, value); found {
			return listed
		}
	} else if number, present := asNumber(value); present {
		return binOf(f.Edges, number)
	}
	return *f.Default
}

func binOf(edges []float64, number float64) uint {
	return uint(sort.Search(len(edges), func(i int) bool { return edges[i] > number }))
}

func (a *arm) timesSeen(request *Request) float64 {
	if count, given := request.Seen[*a.Name]; given {
		return float64(count)
	}
	if count, present := asNumber(request.Context[a.seenField]); present {
		return count
	}
	return 0
}
