// Package banditstream draws arms from the policies that a Banditstream engine publishes.
package banditstream

import (
	"errors"
	"fmt"
)

// ErrNoChoice is wrapped by each error that follows it, and is what Request.Default replaces.
var (
	ErrNoChoice      = errors.New("no choice")
	ErrNoPolicy      = fmt.Errorf("%w: no policy for this campaign", ErrNoChoice)
	ErrPaused        = fmt.Errorf("%w: the campaign is paused", ErrNoChoice)
	ErrNoEligibleArm = fmt.Errorf("%w: no candidate is an eligible arm", ErrNoChoice)
	ErrNoGroup       = fmt.Errorf("%w: the campaign has no such group", ErrNoChoice)
	ErrNoRate        = fmt.Errorf("%w: the campaign has no rate for this arm", ErrNoChoice)
)

var (
	// ErrBadDocument marks a document that is corrupt, in a newer format, or out of date.
	ErrBadDocument = errors.New("bad policy document")
	// ErrNoID refuses a request that could only ever draw one ticket.
	ErrNoID = errors.New("the request has no ID")
)

// Client is safe for concurrent use. The zero Client holds no policy until Update brings one.
type Client struct {
	store
	stop func()
}

// FromDocuments holds these JSON documents until Update brings others.
func FromDocuments(documents ...[]byte) (*Client, error) {
	client := &Client{}
	for _, document := range documents {
		if err := client.Update(document); err != nil {
			return nil, err
		}
	}
	return client, nil
}

// Choose draws an arm, with no I/O. The same policy, ID and candidates always give the same one.
func (c *Client) Choose(campaign string, request Request) (Choice, error) {
	if request.ID == "" {
		return Choice{}, ErrNoID
	}
	choice := Choice{campaign: campaign, request: request}
	if err := choice.drawFrom(c.policy(campaign)); err != nil {
		if request.Default == "" {
			return Choice{}, err
		}
		choice.Arm, choice.Propensity, choice.Slice = request.Default, 1, "fallback"
	}
	return choice, nil
}

func (c *Choice) drawFrom(p *policy) error {
	if p == nil {
		return ErrNoPolicy
	}
	l := lotteries.Get().(*lottery)
	defer lotteries.Put(l)
	g := p.groupOf(&c.request)
	if err := p.enter(l, g, &c.request); err != nil {
		return err
	}
	seat, explored := l.draw(p.armSalt.hash(c.request.ID))
	c.Arm, c.Propensity = *p.Arms[l.eligible[seat]].Name, l.propensity(seat)
	c.Parts = p.Arms[l.eligible[seat]].Parts
	c.Slice, c.Version, c.Group, c.policy = "policy", *p.Version, g.Name, p
	if g.Name == "control" {
		c.Slice = "control"
	} else if explored {
		c.Slice = "explore"
	}
	for _, index := range l.eligible {
		*c.eligible.word(index) |= 1 << (index % 64)
	}
	return nil
}

// Probabilities gives each eligible arm's propensity. In an experiment they are given the group:
// the one named, or if that is empty the one of the request's User or ID, or else "main".
func (c *Client) Probabilities(campaign string, request Request, group string) (map[string]float64, error) {
	p := c.policy(campaign)
	if p == nil {
		return nil, ErrNoPolicy
	}
	g := p.groupOf(&request)
	for index := range p.Groups {
		if p.Groups[index].Name == group {
			g = &p.Groups[index]
		}
	}
	if group != "" && g.Name != group && group != "main" {
		return nil, ErrNoGroup
	}
	var l lottery
	if err := p.enter(&l, g, &request); err != nil {
		return nil, err
	}
	byArm := make(map[string]float64, len(l.eligible))
	for seat, index := range l.eligible {
		byArm[*p.Arms[index].Name] = l.propensity(seat)
	}
	return byArm, nil
}

// Rate gives the arm's expected goal per impression in this context.
func (c *Client) Rate(campaign, arm string, context Context) (Rate, error) {
	p := c.policy(campaign)
	if p == nil {
		return Rate{}, ErrNoPolicy
	}
	index, known := p.indexes[arm]
	if !known || p.Arms[index].Rate == nil {
		return Rate{}, ErrNoRate
	}
	rate := *p.Arms[index].Rate
	if mean := p.Tree.leaf(context).Rates[index]; mean != nil {
		rate.Mean = *mean
	}
	return rate, nil
}

// Close stops refreshing. The policies already held keep serving.
func (c *Client) Close() {
	if c.stop != nil {
		c.stop()
	}
}
