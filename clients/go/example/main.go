// go run ./example http://localhost:8080 spring
package main

import (
	"context"
	"encoding/json"
	"log"
	"os"

	"banditstream"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: example GATEWAY_URL CAMPAIGN")
	}
	options := banditstream.HTTPOptions{Token: os.Getenv("BANDITSTREAM_TOKEN")}
	client, err := banditstream.FromHTTP(context.Background(), os.Args[1], options)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	request := banditstream.Request{ID: "req-1", Context: banditstream.Context{"device": "ios"}}
	choice, err := client.Choose(os.Args[2], request)
	if err != nil {
		log.Fatal(err)
	}
	// Once the ad is shown, post this to the gateway's /v1/events.
	events := map[string][]banditstream.Impression{"impressions": {choice.Impression()}}
	if err := json.NewEncoder(os.Stdout).Encode(events); err != nil {
		log.Fatal(err)
	}
}
