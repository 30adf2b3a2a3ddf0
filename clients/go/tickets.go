package banditstream

import (
	"slices"
	"sync"
)

// lottery shares out the 2^32 tickets of one draw: steps 4 to 9 of docs/policy-document.md.
// Its slices are working space that is reused, so that a choice allocates nothing.
type lottery struct {
	eligible    []int // arm indexes; a seat is a place in this list
	exploreEach uint64
	tickets     []uint64 // by seat, explore tickets included

	caps, least []uint64 // by seat
	parts       []uint64 // by arm
	takerSeat   []int    // by arm; -1 for one that takes nothing
	offered     []bool   // by arm
	contest     contest
}

var lotteries = sync.Pool{New: func() any { return new(lottery) }}

func resized[T any](buffer []T, length int) []T {
	return slices.Grow(buffer[:0], length)[:length]
}

func sum(numbers []uint64) (total uint64) {
	for _, number := range numbers {
		total += number
	}
	return total
}

func divideUp(numerator, denominator uint64) uint64 {
	return (numerator + denominator - 1) / denominator
}

// split replaces weights with whole parts that sum to total.
func split(total uint64, weights []uint64) {
	if scale := divideUp(sum(weights), 1<<20); scale > 1 {
		for i, weight := range weights {
			weights[i] = divideUp(weight, scale)
		}
	}
	var running, given uint64
	whole := sum(weights)
	for i, weight := range weights {
		running += weight
		weights[i] = total*running/whole - given
		given += weights[i]
	}
}

// evenPart is one part of a split with equal weights.
func evenPart(total uint64, index, count int) uint64 {
	return total*uint64(index+1)/uint64(count) - total*uint64(index)/uint64(count)
}

func (l *lottery) shareOut(p *policy, leaf *node, explore uint64) {
	count := uint64(len(l.eligible))
	l.exploreEach = min(divideUp(allTickets*explore, million*count), allTickets/count)
	if p.limited {
		l.setLimits(p.Arms)
	}
	l.takerSeat = resized(l.takerSeat, len(p.Arms))
	for index := range l.takerSeat {
		l.takerSeat[index] = -1
	}
	l.tickets = resized(l.tickets, len(l.eligible))
	for seat, index := range l.eligible {
		l.takerSeat[index], l.tickets[seat] = seat, l.exploreEach
	}
	l.parts = append(l.parts[:0], leaf.Weights...)
	split(allTickets-count*l.exploreEach, l.parts)
	for index, part := range l.parts {
		if seat := l.takerSeat[index]; seat >= 0 {
			l.tickets[seat] += part
		} else if part > 0 {
			l.handDown(index, part, leaf, len(l.eligible))
		}
	}
	if p.limited {
		l.raiseToMinimums()
		l.cutToCaps(leaf)
	}
}

func (l *lottery) setLimits(arms []arm) {
	l.caps, l.least = resized(l.caps, len(l.eligible)), resized(l.least, len(l.eligible))
	for seat, index := range l.eligible {
		l.caps[seat] = arms[index].cap
	}
	if sum(l.caps) < allTickets {
		split(allTickets, l.caps)
	}
	for seat, index := range l.eligible {
		l.least[seat] = min(l.caps[seat], arms[index].least)
	}
	if sum(l.least) > allTickets {
		split(allTickets, l.least)
	}
	var low uint64
	high := min(l.exploreEach, slices.Min(l.caps))
	// The whole slice nearly always fits, so it is tried first.
	for tried := high; low < high; tried = (low + high + 1) / 2 {
		var needed uint64
		for _, least := range l.least {
			needed += max(least, tried)
		}
		if needed <= allTickets {
			low = tried
		} else {
			high = tried - 1
		}
	}
	l.exploreEach = low
	for seat, least := range l.least {
		l.least[seat] = max(least, low)
	}
}

var oneEmptyRanking = [][]uint{nil}

func (l *lottery) handDown(giver int, amount uint64, leaf *node, takers int) {
	rankings, found := leaf.Rankings[uint(giver)]
	if !found {
		rankings = oneEmptyRanking
	}
	for i, ranking := range rankings {
		part := evenPart(amount, i, len(rankings))
		if l.giveToFirst(ranking, part) || l.giveToFirst(leaf.Order, part) {
			continue
		}
		served := 0
		for seat, index := range l.eligible {
			if l.takerSeat[index] >= 0 {
				l.tickets[seat] += evenPart(part, served, takers)
				served++
			}
		}
	}
}

func (l *lottery) giveToFirst(ranking []uint, part uint64) bool {
	for _, index := range ranking {
		if seat := l.takerSeat[index]; seat >= 0 {
			l.tickets[seat] += part
			return true
		}
	}
	return false
}

func (l *lottery) raiseToMinimums() {
	short := false
	for seat, least := range l.least {
		short = short || l.tickets[seat] < least
	}
	if !short {
		return
	}
	for seat, least := range l.least {
		l.tickets[seat] -= min(l.tickets[seat], least)
	}
	split(allTickets-sum(l.least), l.tickets)
	for seat, least := range l.least {
		l.tickets[seat] += least
	}
}

// cutToCaps settles one arm for good with each cut, since an arm at its cap takes no more.
func (l *lottery) cutToCaps(leaf *node) {
	for over := 0; over < len(l.eligible); over++ {
		if l.tickets[over] <= l.caps[over] {
			continue
		}
		excess, takers := l.tickets[over]-l.caps[over], 0
		l.tickets[over] = l.caps[over]
		for seat, index := range l.eligible {
			if l.tickets[seat] < l.caps[seat] {
				takers++
			} else {
				l.takerSeat[index] = -1
			}
		}
		l.handDown(l.eligible[over], excess, leaf, takers)
		over = -1 // an earlier arm may be over its cap now
	}
}

func (l *lottery) draw(ticket uint64) (seat int, explored bool) {
	end := uint64(len(l.eligible)) * l.exploreEach
	if ticket < end {
		return int(ticket / l.exploreEach), true
	}
	for seat = -1; end <= ticket; end += l.tickets[seat] - l.exploreEach {
		seat++
	}
	return seat, false
}

func (l *lottery) propensity(seat int) float64 {
	return float64(l.tickets[seat]) / allTickets
}
