// Package itemapi is the HTTP API that the examples call, in place of yours.
package itemapi

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
)

const maxItems = 1000

type item struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Description string `json:"description"`
}

type shelf struct {
	mu    sync.Mutex
	items []item
}

// Start serves the API on a loopback port, with one item in it. Requests need
// the key as a bearer token.
func Start() (server *httptest.Server, key string) {
	s := &shelf{items: []item{{"1", "Teapot", "Short and stout."}}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /items/{id}", s.get)
	mux.HandleFunc("POST /items", s.create)
	key = rand.Text()
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+key {
			http.Error(w, "wrong API key", http.StatusUnauthorized)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		mux.ServeHTTP(w, r)
	})), key
}

func (s *shelf) get(w http.ResponseWriter, r *http.Request) {
	n, err := strconv.Atoi(r.PathValue("id"))
	if err != nil || n < 1 || n > len(s.items) {
		http.Error(w, "no such item", http.StatusNotFound)
		return
	}
	send(w, s.items[n-1])
}

func (s *shelf) create(w http.ResponseWriter, r *http.Request) {
	var added item
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<16)).Decode(&added); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if len(s.items) == maxItems {
		http.Error(w, "the shelf is full", http.StatusInsufficientStorage)
		return
	}
	added.ID = strconv.Itoa(len(s.items) + 1)
	s.items = append(s.items, added)
	send(w, added)
}

func send(w http.ResponseWriter, it item) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(it) // fails only if the client has gone
}
