package banditstream

import (
	"cmp"
	"slices"
)

const (
	maxDraws = 64
	maxTerms = 64
	maxScore = 1 << 20
	maxSums  = 1 << 16
)

// scores is a policy as sums. A row has a score for each scored arm, or for each in each draw.
type scores struct {
	Arms  []uint   `json:"arms"`
	Draws int      `json:"draws"`
	Base  []uint32 `json:"base"`
	Terms []struct {
		fork
		Rows [][]uint32 `json:"rows"`
	} `json:"terms"`
	Wear *struct {
		Edges []float64  `json:"edges"`
		Rows  [][]uint32 `json:"rows"`
	} `json:"wear"`
}

func (s *scores) sound(arms int) bool {
	count := len(s.Arms)
	fit := func(longest int, rows ...[]uint32) bool {
		return !slices.ContainsFunc(rows, func(row []uint32) bool {
			return len(row) != count && len(row) != longest || slices.Max(row) > maxScore
		})
	}
	sound := count > 0 && rising(s.Arms) && s.Arms[count-1] < uint(arms) &&
		0 < s.Draws && s.Draws <= maxDraws && count*s.Draws <= maxSums &&
		len(s.Terms) <= maxTerms && fit(count*s.Draws, s.Base)
	for _, term := range s.Terms {
		sound = sound && term.sound(len(term.Rows)) && fit(count*s.Draws, term.Rows...)
	}
	if wear := s.Wear; wear != nil {
		return sound && wear.Edges != nil && len(wear.Edges) < len(wear.Rows) &&
			rising(wear.Edges) && fit(count, wear.Rows...)
	}
	return sound
}

// contest is working space, in which a request's scores become a leaf.
type contest struct {
	leaf   node
	sums   []uint32 // by draw, then by place among the scored arms
	common []uint32 // by place: what all draws share
	totals []uint64 // by arm
	places []int    // of the eligible arms
}

// hold reports whether any eligible arm has scores.
func (c *contest) hold(s *scores, arms []arm, eligible []int, request *Request) bool {
	count := len(s.Arms)
	c.sums, c.common = resized(c.sums, count*s.Draws), resized(c.common, count)
	c.leaf.Weights, c.totals = resized(c.leaf.Weights, len(arms)), resized(c.totals, len(arms))
	clear(c.sums)
	clear(c.common)
	clear(c.leaf.Weights)
	clear(c.totals)
	c.add(s.Base)
	for index := range s.Terms {
		c.add(s.Terms[index].Rows[s.Terms[index].pick(request.Context)])
	}
	c.places, c.leaf.Order = c.places[:0], c.leaf.Order[:0]
	for place, index := range s.Arms {
		if _, found := slices.BinarySearch(eligible, int(index)); found {
			c.places, c.leaf.Order = append(c.places, place), append(c.leaf.Order, index)
			if s.Wear != nil {
				c.common[place] += s.Wear.Rows[binOf(s.Wear.Edges, arms[index].timesSeen(request))][place]
			}
		}
	}
	for sums := c.sums; len(sums) > 0; sums = sums[count:] {
		var best uint32
		for _, place := range c.places {
			sums[place] += c.common[place]
			best = max(best, sums[place])
			c.totals[s.Arms[place]] += uint64(sums[place])
		}
		for _, place := range c.places {
			if sums[place] == best {
				c.leaf.Weights[s.Arms[place]]++
			}
		}
	}
	slices.SortFunc(c.leaf.Order, func(a, b uint) int {
		return cmp.Or(cmp.Compare(c.totals[b], c.totals[a]), cmp.Compare(a, b))
	})
	return len(c.places) > 0
}

func (c *contest) add(row []uint32) {
	sums := c.sums
	if len(row) == len(c.common) {
		sums = c.common
	}
	for place, score := range row {
		sums[place] += score
	}
}
