package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// This file is the web server as it was before it had MCP. It knows nothing of Toolfab.

// A site keeps each user's notes.
type site struct {
	users map[[sha256.Size]byte]string // by the hash of their token

	mu    sync.Mutex
	notes map[string][]note
}

type note struct {
	Text string `json:"text"`
}

// newSite takes each user's token.
func newSite(tokens map[string]string) *site {
	s := &site{users: map[[sha256.Size]byte]string{}, notes: map[string][]note{}}
	for user, token := range tokens {
		s.users[sha256.Sum256([]byte(token))] = user
	}
	return s
}

type userKey struct{}

func userOf(ctx context.Context) string {
	user, _ := ctx.Value(userKey{}).(string)
	return user
}

// signedIn is the site's own sign-in: it puts the user in the request's context.
func (s *site) signedIn(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, known := s.users[sha256.Sum256([]byte(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")))]
		if !known {
			http.Error(w, "sign in with your token", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, user)))
	})
}

func (s *site) addNote(ctx context.Context, n note) (note, error) {
	const mostNotes, longest = 1000, 10_000
	s.mu.Lock()
	defer s.mu.Unlock()
	user := userOf(ctx)
	if len(s.notes[user]) >= mostNotes || len(n.Text) > longest {
		return note{}, errors.New("there is no room for this note")
	}
	s.notes[user] = append(s.notes[user], n)
	return n, nil
}

func (s *site) listNotes(ctx context.Context, _ struct{}) ([]note, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.notes[userOf(ctx)]), nil
}

func (s *site) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /notes", s.signedIn(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		notes, _ := s.listNotes(r.Context(), struct{}{})
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(notes) // it fails only if the client has gone
	})))
	mux.Handle("POST /notes", s.signedIn(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := s.addNote(r.Context(), note{r.FormValue("text")}); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})))
	return mux
}
