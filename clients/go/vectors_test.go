package banditstream

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"
)

type outcome struct {
	Arm, Slice, Group string
	Propensity        float64
	Candidates        []string
	Tickets           []float64
}

type draw struct {
	Campaign string
	Request  struct {
		ID, User   any
		Context    Context
		Candidates []any
		TS         int64
		Seen       map[string]uint
	}
	Expect *outcome
}

type vectors struct {
	Documents []json.RawMessage
	Draws     []draw
	Rates     []struct {
		Campaign, Arm string
		Context       Context
		Expect        *Rate
	}
	Refused []struct {
		Why      string
		Document json.RawMessage
	}
}

func load(t *testing.T) (all vectors, client *Client) {
	file, err := os.ReadFile(cmp.Or(os.Getenv("VECTORS"), "../vectors.json"))
	if err == nil {
		err = json.Unmarshal(file, &all)
	}
	if err != nil || len(all.Draws) == 0 {
		t.Fatal("no vectors: ", err)
	}
	client = &Client{}
	for _, document := range all.Documents {
		if err := client.Update(document); err != nil {
			t.Fatal(err)
		}
	}
	return all, client
}

func text(name any) string {
	if number, ok := name.(float64); ok {
		return strconv.FormatFloat(number, 'f', 0, 64)
	}
	written, _ := name.(string)
	return written
}

func (d draw) request() Request {
	asked := d.Request
	request := Request{ID: text(asked.ID), User: text(asked.User), Context: asked.Context, TS: asked.TS, Seen: asked.Seen}
	if asked.Candidates != nil {
		request.Candidates = []string{}
	}
	for _, name := range asked.Candidates {
		request.Candidates = append(request.Candidates, text(name))
	}
	return request
}

func TestVectors(t *testing.T) {
	all, client := load(t)
	for _, d := range all.Draws {
		var got *outcome
		if choice, err := client.Choose(d.Campaign, d.request()); !errors.Is(err, ErrNoChoice) {
			event := choice.Impression()
			got = &outcome{event.Arm, event.Slice, event.Group, event.Propensity, event.Candidates, nil}
			byArm, _ := client.Probabilities(d.Campaign, d.request(), "")
			for _, name := range event.Candidates {
				got.Tickets = append(got.Tickets, byArm[name]*allTickets)
			}
		}
		if !reflect.DeepEqual(got, d.Expect) {
			t.Fatalf("%s %+v: got %+v, want %+v", d.Campaign, d.Request, got, d.Expect)
		}
	}
	for _, r := range all.Rates {
		rate, err := client.Rate(r.Campaign, r.Arm, r.Context)
		if (err != nil) != (r.Expect == nil) || err == nil && rate != *r.Expect {
			t.Fatalf("%+v: got %+v, %v", r, rate, err)
		}
	}
	for _, r := range all.Refused {
		if _, err := FromDocuments(r.Document); !errors.Is(err, ErrBadDocument) {
			t.Errorf("%s: got %v", r.Why, err)
		}
	}
}

func TestChooseAllocatesNothing(t *testing.T) {
	all, client := load(t)
	for _, d := range all.Draws {
		request := d.request()
		if strings.Contains(fmt.Sprint(request.Context), "1e999") {
			continue // beyond a double's range, where strconv allocates an error
		}
		choose := func() { _, _ = client.Choose(d.Campaign, request) }
		if count := testing.AllocsPerRun(10, choose); count > 0 {
			t.Fatalf("%s %+v: %v allocations", d.Campaign, request, count)
		}
	}
}

func TestAChoiceTellsItsPartsAndAnImpressionItsExposure(t *testing.T) {
	client, err := FromDocuments([]byte(`{"format": 2, "campaign": "c", "version": 1, "tree": {"weights": [1, 1]},
		"arms": [{"name": "a", "frequency_cap": 3}, {"name": "b", "parts": {"image": "sea"}}]}`))
	if err != nil {
		t.Fatal(err)
	}
	choice, _ := client.Choose("c", Request{ID: "1", Seen: map[string]uint{"a": 3, "b": 2}})
	want := Context{"$seen:a": uint(3), "$seen:b": uint(2), "$seen": 2.0, "$seen_any": 5.0}
	if got := choice.Impression().Context; choice.Parts["image"] != "sea" || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", choice.Parts, got)
	}
}

func TestEveryNumberTypeIsItsText(t *testing.T) {
	type site int16
	for _, value := range []any{3, uint8(3), site(3), 3.0, float32(3), "3", json.Number("3"), json.Number("3.0")} {
		_, listed := byCategory(map[string]bool{"3": true}, value)
		if number, _ := asNumber(value); !listed || number != 3 {
			t.Errorf("%T %v is not 3", value, value)
		}
	}
}
