package banditstream

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
)

const (
	format     = 2
	allTickets = 1 << 32
	million    = 1_000_000
	maxArms    = 10_000
	maxDepth   = 64
)

// Rate is the goal per impression. While Provisional, it covers ages up to Horizon ms only.
type Rate struct {
	Mean        float64 `json:"mean"`
	Provisional bool    `json:"provisional"`
	Horizon     float64 `json:"horizon"`
}

// policy is a document as it is written, with what prepare works out from it.
type policy struct {
	Campaign  *string `json:"campaign"`
	Version   *uint64 `json:"version"`
	Paused    bool    `json:"paused"`
	Explore   uint64  `json:"explore"`
	Arms      []arm   `json:"arms"`
	Tree      *node   `json:"tree"`
	Groups    []group `json:"groups"` // prepare adds the main group, last
	GroupSalt string  `json:"group_salt"`

	armSalt, groupSalt salt
	indexes            map[string]int
	scheduled, limited bool
}

type arm struct {
	Name     *string               `json:"name"`
	Paused   bool                  `json:"paused"`
	Starts   *float64              `json:"starts"`
	Ends     *float64              `json:"ends"`
	Requires map[string]*condition `json:"requires"`
	MinShare uint64                `json:"min_share"`
	MaxShare *uint64               `json:"max_share"`
	Rate     *Rate                 `json:"rate"`

	FrequencyCap *uint64           `json:"frequency_cap"`
	Parts        map[string]string `json:"parts"`

	seenField  string
	conditions []*condition
	cap, least uint64
}

type condition struct {
	Values []string `json:"values"`
	Min    *float64 `json:"min"`
	Max    *float64 `json:"max"`

	field      string
	categories map[string]struct{}
}

type group struct {
	Name    string  `json:"name"` // empty in a campaign with no experiment
	Share   *uint64 `json:"share"`
	Explore *uint64 `json:"explore"`
	Tree    *node   `json:"tree"`

	ticketEnd uint64
}

// fork picks a child, or a row, by one field of the context.
type fork struct {
	Field   *string         `json:"field"`
	Values  map[string]uint `json:"values"`
	Edges   []float64       `json:"edges"`
	Default *uint           `json:"default"`
}

func (f *fork) sound(count int) bool {
	sound := f.Field != nil && f.Default != nil && *f.Default < uint(count) &&
		(f.Edges != nil || f.Values != nil) && len(f.Edges) < count && rising(f.Edges)
	for _, child := range f.Values {
		sound = sound && child < uint(count)
	}
	return sound
}

func rising[T cmp.Ordered](numbers []T) bool {
	for i := 1; i < len(numbers); i++ {
		if numbers[i-1] >= numbers[i] {
			return false
		}
	}
	return true
}

// node has, after prepare, the Rankings, Order and Rates that it inherits.
type node struct {
	fork
	Scores   *scores           `json:"scores"` // read only at a tree's root
	Weights  []uint64          `json:"weights"`
	Children []*node           `json:"children"`
	Rankings map[uint][][]uint `json:"rankings"`
	Order    []uint            `json:"order"`
	Rates    []*float64        `json:"rates"`
}

// parse checks a whole document on arrival, so that no request can stumble on it later.
func parse(document []byte) (*policy, error) {
	var head struct{ Format int }
	if err := json.Unmarshal(document, &head); err != nil {
		return nil, err
	}
	if head.Format < 1 || head.Format > format {
		return nil, fmt.Errorf("format is %d; this client reads 1 to %d", head.Format, format)
	}
	p := &policy{}
	if err := json.Unmarshal(document, p); err != nil {
		return nil, err
	}
	if p.Campaign == nil || p.Version == nil {
		return nil, errors.New("campaign or version is missing")
	}
	p.armSalt = newSalt(*p.Campaign, "arm")
	p.groupSalt = newSalt(*p.Campaign, "group:"+p.GroupSalt)
	if err := p.prepareArms(); err != nil {
		return nil, err
	}
	return p, p.prepareGroups()
}

func orElse[T any](given *T, absent T) *T {
	if given == nil {
		return &absent
	}
	return given
}

func (p *policy) prepareArms() error {
	p.indexes = make(map[string]int, len(p.Arms))
	for index := range p.Arms {
		a := &p.Arms[index]
		maxShare := *orElse(a.MaxShare, million)
		if a.Name == nil || a.MinShare > million || maxShare > million {
			return fmt.Errorf("arm %d needs a name, and shares from 0 to %d", index, million)
		}
		p.indexes[*a.Name], a.seenField = index, seenPrefix+*a.Name
		p.scheduled = p.scheduled || a.Starts != nil || a.Ends != nil
		p.limited = p.limited || a.MinShare > 0 || maxShare < million
		a.Starts, a.Ends = orElse(a.Starts, math.Inf(-1)), orElse(a.Ends, math.Inf(1))
		a.cap, a.least = allTickets*maxShare/million, divideUp(allTickets*a.MinShare, million)
		for field, c := range a.Requires {
			if c == nil {
				return fmt.Errorf("requires.%s is null", field)
			}
			c.field, c.Min, c.Max = field, orElse(c.Min, math.Inf(-1)), orElse(c.Max, math.Inf(1))
			c.categories = make(map[string]struct{}, len(c.Values))
			for _, category := range c.Values {
				c.categories[category] = struct{}{}
			}
			a.conditions = append(a.conditions, c)
		}
	}
	if len(p.Arms) == 0 || len(p.Arms) > maxArms || len(p.indexes) < len(p.Arms) {
		return fmt.Errorf("arms must be 1 to %d arms with distinct names", maxArms)
	}
	return nil
}

func (p *policy) prepareGroups() error {
	var shares uint64
	names := map[string]bool{"": true, "main": true}
	main := group{Tree: p.Tree, ticketEnd: allTickets}
	for index := range p.Groups {
		g := &p.Groups[index]
		if names[g.Name] || g.Share == nil || *g.Share > million-shares {
			return fmt.Errorf("group %q needs a name of its own, and a share that fits", g.Name)
		}
		names[g.Name], main.Name = true, "main"
		shares += *g.Share
		g.ticketEnd = allTickets * shares / million
	}
	p.Groups = append(p.Groups, main)
	for index := range p.Groups {
		g := &p.Groups[index]
		if g.Explore = orElse(g.Explore, p.Explore); *g.Explore > million {
			return fmt.Errorf("explore is %d; expected 0 to %d", *g.Explore, million)
		}
		if err := g.Tree.prepare(&node{Rates: make([]*float64, len(p.Arms))}, 0); err != nil {
			return err
		}
		if g.Tree.Scores != nil && !g.Tree.Scores.sound(len(p.Arms)) {
			return errors.New("a tree's scores are malformed")
		}
	}
	return nil
}

func (n *node) prepare(above *node, depth int) error {
	if n == nil {
		return errors.New("a node of the tree is missing")
	}
	if err := n.inherit(above); err != nil {
		return err
	}
	if n.Weights != nil {
		if len(n.Weights) != len(n.Rates) || slices.Max(n.Weights) > allTickets || sum(n.Weights) == 0 {
			return errors.New("weights must be one for each arm, up to 2^32 and not all 0")
		}
		return nil
	}
	if depth == maxDepth || !n.sound(len(n.Children)) {
		return fmt.Errorf("the branch on %q at depth %d is malformed", *orElse(n.Field, ""), depth)
	}
	for _, child := range n.Children {
		if err := child.prepare(n, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) inherit(above *node) error {
	noArm := func(index uint) bool { return index >= uint(len(above.Rates)) }
	strays := func(ranking []uint) bool { return slices.ContainsFunc(ranking, noArm) }
	sound := !strays(n.Order) && (n.Rates == nil || len(n.Rates) == len(above.Rates))
	for index, rankings := range n.Rankings {
		sound = sound && !noArm(index) && len(rankings) > 0 && !slices.ContainsFunc(rankings, strays)
	}
	if !sound {
		return errors.New("a node's order, rankings or rates do not match the arms")
	}
	if n.Order == nil {
		own := n.Rankings
		n.Order, n.Rankings = above.Order, above.Rankings
		if own != nil {
			n.Rankings = map[uint][][]uint{}
			maps.Copy(n.Rankings, above.Rankings)
			maps.Copy(n.Rankings, own)
		}
	}
	if n.Rates == nil {
		n.Rates = above.Rates
	}
	for index, rate := range n.Rates {
		if rate == nil {
			n.Rates[index] = above.Rates[index]
		}
	}
	return nil
}
