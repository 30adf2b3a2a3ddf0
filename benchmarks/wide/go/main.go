// choose POLICY REQUESTS prints the seconds and allocations that each thing takes, as JSON.
package main

import (
	"encoding/json"
	"log"
	"math"
	"os"
	"testing"
	"time"

	"banditstream"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func quickest(repeats int, work func()) float64 {
	least := math.Inf(1)
	for range repeats {
		start := time.Now()
		work()
		least = min(least, time.Since(start).Seconds())
	}
	return least
}

func main() {
	policy := must(os.ReadFile(os.Args[1]))
	var offers, plain []banditstream.Request
	must(0, json.Unmarshal(must(os.ReadFile(os.Args[2])), &offers))
	for _, offer := range offers {
		plain = append(plain, banditstream.Request{ID: offer.ID, Context: offer.Context})
	}
	var client *banditstream.Client
	found := map[string]float64{
		"load": quickest(5, func() { client = must(banditstream.FromDocuments(policy)) }),
	}
	for what, requests := range map[string][]banditstream.Request{
		"choose": plain, "choose, with candidates": offers,
	} {
		chooseAll := func() {
			for _, request := range requests {
				must(client.Choose("bench", request))
			}
		}
		found[what] = quickest(30, chooseAll) / float64(len(requests))
		found[what+" allocations"] = testing.AllocsPerRun(3, chooseAll) / float64(len(requests))
	}
	must(0, json.NewEncoder(os.Stdout).Encode(found))
}
