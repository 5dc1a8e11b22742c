package service

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// KeySize is the length of a [Sealer]'s key.
const KeySize = 32

const (
	statePrefix = "v1."
	// maxSpent is how many used states are remembered, at the least.
	maxSpent = 1 << 15
)

// A Sealer encrypts and signs the state that clients hold between rounds, and
// binds it to the caller, the service, the name and the arguments.
type Sealer struct {
	// Key is called only when a call has rounds. Gateways that share a key
	// can serve each other's rounds.
	Key func(context.Context) ([]byte, error)
	// Lifetime is how long a client has to answer.
	Lifetime time.Duration

	mu           sync.Mutex
	spent, older map[round]bool
}

type round struct {
	id     string
	number int
}

type envelope struct {
	Call    Call      `json:"call"`
	State   string    `json:"state,omitempty"`
	Expires time.Time `json:"expires"`
}

// Wrap is a [service.Middleware] that updates the context's [Call].
func (s *Sealer) Wrap(next Handler) Handler {
	return func(ctx context.Context, req *Request) (*Reply, error) {
		if req.State != "" {
			state, err := s.open(ctx, req)
			if err != nil {
				return nil, err
			}
			req = new(*req)
			req.State = state
		}
		reply, err := next(ctx, req)
		if err != nil || !reply.NeedsInput() {
			return reply, err
		}
		aead, err := s.cipher(ctx)
		if err != nil {
			return nil, err
		}
		plain := rawjson.Marshal(envelope{Call: *CallFrom(ctx), State: reply.State, Expires: time.Now().Add(s.Lifetime)})
		reply = new(*reply)
		reply.State = statePrefix + base64.RawURLEncoding.EncodeToString(aead.Seal(nil, nil, plain, binding(req)))
		return reply, nil
	}
}

func binding(req *Request) []byte {
	return Digest([]string{req.Caller.User, req.Caller.Session, string(req.Method), req.Service, req.Name}, req.Args)
}

func (s *Sealer) cipher(ctx context.Context) (cipher.AEAD, error) {
	key, err := s.Key(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the key for request state: %w", err)
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// open returns the service's own state, and restores the call's record.
func (s *Sealer) open(ctx context.Context, req *Request) (string, error) {
	aead, err := s.cipher(ctx)
	if err != nil {
		return "", err
	}
	var e envelope
	text, known := strings.CutPrefix(req.State, statePrefix)
	data, err := base64.RawURLEncoding.Strict().DecodeString(text)
	if err == nil {
		data, err = aead.Open(nil, nil, data, binding(req))
	}
	if !known || err != nil || json.Unmarshal(data, &e) != nil {
		return "", Errorf(CodeInvalidParams, "requestState was not issued for this caller, name and arguments: start the call again without it")
	}
	if time.Now().After(e.Expires) {
		return "", Errorf(CodeInvalidParams, "requestState has expired: start the call again without it")
	}
	// A state that comes twice may run the tool twice, so it counts as a new call.
	if c := CallFrom(ctx); s.spend(round{e.Call.ID, e.Call.Round}) {
		*c = e.Call
		c.Round, c.Resumed = c.Round+1, true
	}
	return e.State, nil
}

// spend reports whether this is the first use of a round's state.
func (s *Sealer) spend(r round) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spent[r] || s.older[r] {
		return false
	}
	if s.spent == nil || len(s.spent) == maxSpent {
		s.spent, s.older = map[round]bool{}, s.spent
	}
	s.spent[r] = true
	return true
}
