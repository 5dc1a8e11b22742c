package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
)

// A Store holds secrets. It must be safe for concurrent use. One that several
// processes share should also have an Update method like [FileStore.Update],
// through which [OAuth2] then refreshes tokens.
type Store interface {
	// Get returns ErrNoSecret if the key has no value.
	Get(ctx context.Context, key StoreKey) (string, error)
	Set(ctx context.Context, key StoreKey, value string) error
	// Delete succeeds if the key has no value.
	Delete(ctx context.Context, key StoreKey) error
}

// A StoreKey names a secret in a [Store].
type StoreKey struct {
	Name string
	// User is empty for a secret that all callers share.
	User string
}

// ErrNoSecret means that a store has no value for a key.
var ErrNoSecret = errors.New("no such secret")

// An adviser is a store that can say how to put a secret in it.
type adviser interface{ advise(StoreKey) string }

// MemoryStore holds secrets until the process ends. The zero value is ready.
type MemoryStore struct{ secrets sync.Map }

// Get implements [Store].
func (s *MemoryStore) Get(_ context.Context, key StoreKey) (string, error) {
	if value, ok := s.secrets.Load(key); ok {
		return value.(string), nil
	}
	return "", ErrNoSecret
}

// Set implements [Store].
func (s *MemoryStore) Set(_ context.Context, key StoreKey, value string) error {
	s.secrets.Store(key, value)
	return nil
}

// Delete implements [Store].
func (s *MemoryStore) Delete(_ context.Context, key StoreKey) error {
	s.secrets.Delete(key)
	return nil
}

// EnvStore holds secrets in environment variables, which child processes
// inherit. A shared secret is in the variable of its name. A user's is in
// NAME__USER, where USER has a to z in capitals, digits as they are, and any
// other byte as _ and two hex digits, so that no two users share a variable.
type EnvStore struct{}

// Get implements [Store]. An empty variable counts as not set.
func (EnvStore) Get(_ context.Context, key StoreKey) (string, error) {
	if value := os.Getenv(variable(key)); value != "" {
		return value, nil
	}
	return "", ErrNoSecret
}

// Set implements [Store].
func (EnvStore) Set(_ context.Context, key StoreKey, value string) error {
	return os.Setenv(variable(key), value)
}

// Delete implements [Store].
func (EnvStore) Delete(_ context.Context, key StoreKey) error { return os.Unsetenv(variable(key)) }

func (EnvStore) advise(key StoreKey) string { return "set the environment variable " + variable(key) }

func variable(key StoreKey) string {
	if key.User == "" {
		return key.Name
	}
	var user strings.Builder
	for _, b := range []byte(key.User) {
		switch {
		case 'a' <= b && b <= 'z':
			user.WriteByte(b - 'a' + 'A')
		case '0' <= b && b <= '9':
			user.WriteByte(b)
		default:
			fmt.Fprintf(&user, "_%02X", b)
		}
	}
	return key.Name + "__" + user.String()
}
