package upstream

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// connectTool is all that such a service offers until a user has connected. A
// call to it gets them the link, as a call to any other would.
const connectTool = "connect_account"

var (
	errEmpty = errors.New("the server lists nothing to a stranger")
	// errUsersOnly stands for the shared connection of a server that takes none.
	errUsersOnly = errors.New("the server answers only its users")
)

// A userListing is the state of a service that lists through its users' connections.
type userListing struct {
	// sample is a connection that has worked, which tells the server's protocol.
	sample atomic.Pointer[mcp.Client]

	mu        sync.Mutex
	lister    string // the key of the session whose list is shown
	published [sha256.Size]byte
}

// needsUser reports whether a failure to list could be for want of a credential.
// A program has no way to say so, other than by failing.
func (s *Service) needsUser(err error) bool {
	rpc, answered := errors.AsType[*service.Error](err)
	answered = answered && rpc.Code != service.CodeUnavailable && rpc.Code != service.CodeOutcomeUnknown && rpc.Code != service.CodeTimeout
	return s.config.ListsAsUser && (s.config.Client.Command != nil || mcp.NeedsSignIn(err) || errors.Is(err, errEmpty) || answered)
}

// listAsUsers takes the place of the shared connection until the service ends. It
// keeps the list fresh for as long as some user's connection is open.
func (s *Service) listAsUsers(ctx context.Context, why failure) {
	unlisted := &service.Catalog{State: service.Ready, Kind: service.MCP, Unlisted: true, Tools: withConnect(nil)}
	if s.config.Client.Command != nil {
		unlisted.Error, unlisted.Stderr = why.cause, why.stderr
		s.config.Log.Warn("the server does not start without a user's secret, so it is listed once a user has one", "error", why.cause)
	}
	s.Publish(unlisted)
	s.settle(nil, errUsersOnly)
	for service.Sleep(ctx, listInterval) == nil {
		select {
		case <-s.recheck:
		case <-time.After(pollEvery):
		case <-ctx.Done():
		}
		s.byUser.mu.Lock()
		own := s.sessions.pick(s.byUser.lister)
		s.byUser.mu.Unlock()
		if own != nil {
			_ = s.listAs(ctx, own) // the last list stands, as when a token has expired
		}
	}
	s.fail(failure{cause: "the service has stopped"})
}

// listAs publishes what one user is offered, less what is likely to be theirs alone.
func (s *Service) listAs(ctx context.Context, own *session) error {
	catalog, err := s.list(ctx, own.client, own.masker)
	if err != nil {
		return own.masker.failure(err)
	}
	catalog.Tools, catalog.Resources, catalog.Instructions = withConnect(catalog.Tools), nil, ""
	s.byUser.mu.Lock()
	defer s.byUser.mu.Unlock()
	s.byUser.lister = own.key
	if sum := sha256.Sum256(rawjson.Marshal(catalog)); sum != s.byUser.published {
		s.byUser.published = sum
		s.Publish(catalog)
	}
	return nil
}

// withConnect keeps the tool after the list has come, for the call that is waiting for its user.
func withConnect(tools []*service.Tool) []*service.Tool {
	all := []*service.Tool{service.NewTool(service.Definition{
		Name: connectTool, InputSchema: json.RawMessage(`{"type":"object","properties":{}}`),
		Description: "Connect your own account at this service. Its other tools appear once someone has.",
		Hints:       service.Hints{ReadOnly: new(true), Idempotent: new(true)},
	})}
	for _, t := range tools {
		if t.Name != connectTool {
			all = append(all, t)
		}
	}
	return all
}

func (s *Service) handleAsUser(ctx context.Context, req *service.Request) (*service.Reply, error) {
	lists := req.Method == service.ListAs || req.Method == service.CallTool && req.Name == connectTool
	if sample := s.byUser.sample.Load(); sample != nil && !lists {
		return s.relay(ctx, sample, req)
	}
	own, release, err := s.sessions.acquire(ctx, req, s.config.Client.Protocol)
	if err != nil {
		return nil, err
	}
	defer release()
	s.byUser.sample.Store(own.client)
	if !lists {
		return s.relay(ctx, own.client, req)
	}
	if s.Catalog().Unlisted {
		err = s.listAs(ctx, own)
	}
	if err != nil {
		return nil, err
	}
	return service.Text("Your account is connected, and the service's tools are listed."), nil
}
