package banditstream

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func serving(arm string, format, version int) string {
	const document = `{"format":%d,"campaign":"spring","version":%d,"arms":[{"name":%q}],"tree":{"weights":[1]}}`
	return fmt.Sprintf(document, format, version, arm)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never saw: ", what)
		}
	}
}

func TestFollowingTheGateway(t *testing.T) {
	var documents atomic.Value
	documents.Store(serving("red", 1, 2))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := documents.Load().(string)
		etag := fmt.Sprintf(`"%x"`, body)
		switch {
		case r.Header.Get("Authorization") != "Bearer key":
			w.WriteHeader(http.StatusUnauthorized)
		case body == "down":
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.Header.Get("If-None-Match") == etag:
			w.WriteHeader(http.StatusNotModified)
		default:
			w.Header().Set("ETag", etag)
			fmt.Fprintf(w, `{"policies":[%s]}`, body)
		}
	}))
	defer server.Close()
	if _, err := FromHTTP(context.Background(), server.URL, HTTPOptions{}); err == nil {
		t.Fatal("loaded with no token")
	}
	client, err := FromHTTP(context.Background(), server.URL, HTTPOptions{Token: "key"})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	served := func() string {
		choice, _ := client.Choose("spring", Request{ID: "1", Default: "house"})
		return choice.Arm
	}

	for problem, body := range map[string]string{
		"503": "down", "older": serving("blue", 1, 1), "format is 3": serving("blue", 3, 3), "unmarshal": "7",
	} {
		documents.Store(body)
		eventually(t, problem, func() bool {
			return strings.Contains(fmt.Sprint(client.Health("spring").Problem), problem)
		})
		if served() != "red" {
			t.Fatal("lost the policy after: ", problem)
		}
	}
	documents.Store(serving("blue", 1, 3))
	eventually(t, "the change", func() bool { return served() == "blue" && client.Health("").Problem == nil })
	documents.Store("")
	eventually(t, "the deletion", func() bool { return served() == "house" })
	if _, err := client.Choose("spring", Request{ID: "1"}); !errors.Is(err, ErrNoPolicy) {
		t.Fatal(err)
	}
}

func TestUnchangedCampaignsAreKept(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `W/"1"`)
		if r.URL.Query().Get("since") == `W/"1"` {
			autumn := strings.Replace(serving("blue", 1, 1), "spring", "autumn", 1)
			fmt.Fprintf(w, `{"policies":[%s],"unchanged":["spring"]}`, autumn)
		} else {
			fmt.Fprintf(w, `{"policies":[%s]}`, serving("red", 1, 2))
		}
	}))
	defer server.Close()
	client, err := FromHTTP(context.Background(), server.URL, HTTPOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	eventually(t, "the new campaign", func() bool { return client.Health("autumn").Version == 1 })
	if client.Health("spring").Version != 2 {
		t.Fatal("lost the unchanged campaign")
	}
}
