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
		if offered && p.Arms[index].admits(request.Context, float64(ts)) {
			l.eligible = append(l.eligible, index)
		}
	}
	if len(l.eligible) == 0 {
		return ErrNoEligibleArm
	}
	l.shareOut(p.Arms, g.Tree.leaf(request.Context), *g.Explore)
	return nil
}

func (a *arm) admits(context Context, ts float64) bool {
	if a.Paused || a.cap == 0 || ts < *a.Starts || ts >= *a.Ends {
		return false
	}
	for _, c := range a.conditions {
		if !c.holds(context[c.field]) {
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
		child, value := *n.Default, context[*n.Field]
		if n.Edges == nil {
			if listed, found := byCategory(n.Values, value); found {
				child = listed
			}
		} else if number, present := asNumber(value); present {
			child = uint(sort.Search(len(n.Edges), func(i int) bool { return n.Edges[i] > number }))
		}
		n = n.Children[child]
	}
	return n
}
