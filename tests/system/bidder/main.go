// Draws and reports until its input closes, and prints a line for each batch that was stored.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"banditstream"
)

type click struct {
	ID string `json:"id"`
	TS int64  `json:"ts"`
}

type batch struct {
	Impressions []banditstream.Impression `json:"impressions"`
	Clicks      []click                   `json:"clicks"`
}

func main() {
	url := os.Args[1]
	client, err := banditstream.FromHTTP(context.Background(), url, banditstream.HTTPOptions{})
	if err != nil {
		log.Fatal(err)
	}
	var closed atomic.Bool
	go func() {
		io.Copy(io.Discard, os.Stdin)
		closed.Store(true)
	}()
	clickEvery := map[string]int{"red": 3, "blue": 11, "green": 47}
	var unsent batch
	for drawn := 0; !closed.Load() || len(unsent.Impressions) > 0; time.Sleep(100 * time.Millisecond) {
		for end := drawn + 20; drawn < end; drawn++ {
			choice, err := client.Choose("spring", banditstream.Request{ID: fmt.Sprint("go-", drawn)})
			if err != nil {
				log.Fatal(err)
			}
			shown := choice.Impression()
			unsent.Impressions = append(unsent.Impressions, shown)
			if drawn%clickEvery[choice.Arm] == 0 {
				unsent.Clicks = append(unsent.Clicks, click{shown.ID, shown.TS})
			}
		}
		body, _ := json.Marshal(unsent)
		if answer, err := http.Post(url+"/v1/events", "application/json", bytes.NewReader(body)); err == nil {
			answer.Body.Close()
			if answer.StatusCode == http.StatusOK {
				fmt.Println(string(body))
				unsent = batch{}
			}
		}
	}
}
