package guard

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
	"github.com/toolfab/toolfab/internal/service"
)

// keySize is the length of a [sealer]'s key.
const keySize = 32

const (
	statePrefix = "v2."
	// maxSpent is how many used states are remembered, at the least.
	maxSpent = 1 << 15
)

// A sealer encrypts and signs the state that clients hold between rounds, and
// binds it to the caller, the service, the name and the arguments.
type sealer struct {
	// Key is called only when a call has rounds. Gateways that share a key
	// can serve each other's rounds.
	Key func(context.Context) ([]byte, error)
	// Lifetime is how long a client has to answer.
	Lifetime time.Duration
	// Resumed is told of each call that goes on from an earlier round.
	Resumed func(*service.Call)

	mu           sync.Mutex
	spent, older map[round]bool
}

type round struct {
	id     string
	number int
}

type envelope struct {
	Call    *service.Call `json:"call"`
	Expires time.Time     `json:"expires"`
}

// wrap gives the service its own state, and the client the sealed record.
func (s *sealer) wrap(next service.Handler) service.Handler {
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		c := req.Call
		if req.State != "" {
			if !c.Answering { // else it was opened before the wait for approval
				if err := s.open(ctx, req); err != nil {
					return nil, err
				}
			}
			req = new(*req)
			req.State = c.State
		}
		reply, err := next(ctx, req)
		if err != nil || !reply.NeedsInput() {
			return reply, err
		}
		aead, err := s.cipher(ctx)
		if err != nil {
			return nil, err
		}
		plain := rawjson.Marshal(envelope{c, time.Now().Add(s.Lifetime)})
		reply = new(*reply)
		reply.State = statePrefix + base64.RawURLEncoding.EncodeToString(aead.Seal(nil, nil, plain, binding(req)))
		return reply, nil
	}
}

func binding(req *service.Request) []byte {
	return service.Digest([]string{req.Caller.User, req.Caller.Session, string(req.Method), req.Service, req.Name}, req.Args)
}

func (s *sealer) cipher(ctx context.Context) (cipher.AEAD, error) {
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

// open restores the call's record from a request's state.
func (s *sealer) open(ctx context.Context, req *service.Request) error {
	aead, err := s.cipher(ctx)
	if err != nil {
		return err
	}
	var earlier service.Call
	e := envelope{Call: &earlier}
	text, known := strings.CutPrefix(req.State, statePrefix)
	data, err := base64.RawURLEncoding.Strict().DecodeString(text)
	if err == nil {
		data, err = aead.Open(nil, nil, data, binding(req))
	}
	if !known || err != nil || json.Unmarshal(data, &e) != nil {
		return service.Errorf(service.CodeInvalidParams, "requestState was not issued for this caller, name and arguments: start the call again without it")
	}
	if time.Now().After(e.Expires) {
		return service.Errorf(service.CodeInvalidParams, "requestState has expired: start the call again without it")
	}
	c := req.Call
	c.Answering, c.Asked, c.Job = true, earlier.Asked, earlier.Job
	// A state that comes twice may run the tool twice, so it counts as a new call.
	if s.spend(round{earlier.ID, earlier.Round}) {
		c.ID, c.Started, c.Approval, c.Approver = earlier.ID, earlier.Started, earlier.Approval, earlier.Approver
		c.Decision, c.Round, c.Resumed = earlier.Decision, earlier.Round+1, true
		s.Resumed(c)
	}
	return nil
}

// spend reports whether this is the first use of a round's state.
func (s *sealer) spend(r round) bool {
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
