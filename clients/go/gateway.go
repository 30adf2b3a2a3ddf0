package banditstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	waitSeconds = 20
	// A cache in front of the gateway may answer at once; don't spin on it.
	pause = 200 * time.Millisecond
	retry = time.Second
)

// HTTPOptions are all optional.
type HTTPOptions struct {
	Token      string
	Campaigns  []string      // by default, all
	Timeout    time.Duration // how long an answer may take; 10 seconds by default
	HTTPClient *http.Client
}

type gateway struct {
	HTTPOptions
	url, etag string
	store     *store
}

// FromHTTP loads the policies of the gateway whose root is given, and follows them until Close.
// The context bounds the first load only.
func FromHTTP(ctx context.Context, root string, options HTTPOptions) (*Client, error) {
	client := &Client{}
	options.Timeout = cmp.Or(options.Timeout, 10*time.Second)
	options.HTTPClient = cmp.Or(options.HTTPClient, http.DefaultClient)
	g := &gateway{HTTPOptions: options, url: strings.TrimRight(root, "/") + "/v1/policies", store: &client.store}
	if err := g.poll(ctx, false); err != nil {
		return nil, fmt.Errorf("loading policies: %w", err)
	}
	client.record(nil)
	following, stop := context.WithCancel(context.Background())
	client.stop = stop
	go g.follow(following)
	return client, nil
}

func (g *gateway) follow(ctx context.Context) {
	var outage error
	for {
		delay := pause
		if outage != nil {
			delay = retry/2 + rand.N(retry/2) // so that a fleet does not return all at once
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
		// Only a healthy client waits, so that the end of an outage shows at once.
		outage = g.poll(ctx, outage == nil)
		g.store.record(outage)
	}
}

func (g *gateway) poll(ctx context.Context, wait bool) error {
	query, timeout := url.Values{"campaign": g.Campaigns}, g.Timeout
	if wait && g.etag != "" {
		query.Set("wait", strconv.Itoa(waitSeconds))
		timeout += waitSeconds * time.Second
	}
	// What was refused is not held, so then the ETag says too much.
	if g.etag != "" && !g.store.refusedAny() {
		query.Set("since", g.etag)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, g.url, nil)
	if err != nil {
		return err
	}
	request.URL.RawQuery = query.Encode()
	if g.Token != "" {
		request.Header.Set("Authorization", "Bearer "+g.Token)
	}
	if g.etag != "" {
		request.Header.Set("If-None-Match", g.etag)
	}
	answer, err := g.HTTPClient.Do(request)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if answer.StatusCode == http.StatusNotModified {
		return nil
	}
	if answer.StatusCode != http.StatusOK {
		return fmt.Errorf("the gateway answered %s", answer.Status)
	}
	var body struct {
		Policies  []json.RawMessage
		Unchanged []string
	}
	if err := json.NewDecoder(answer.Body).Decode(&body); err != nil {
		return fmt.Errorf("the gateway's answer: %w", err)
	}
	if body.Policies == nil {
		return errors.New("the answer has no list of policies; is this the gateway's root?")
	}
	g.store.replaceAll(body.Policies, body.Unchanged)
	g.etag = answer.Header.Get("ETag")
	return nil
}
