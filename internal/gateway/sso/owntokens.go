package sso

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/service"
)

// TokensPath is where users list and make their own tokens. A POST to
// TokensPath/<id>/delete deletes one.
const TokensPath = "/console/tokens"

// maxOwnTokens is for each user.
const maxOwnTokens = 50

type ownToken struct {
	ID string `json:"id"`
	// Name is empty for a token that the operator made.
	Name     string    `json:"name,omitempty"`
	Approves bool      `json:"approves"`
	Created  time.Time `json:"created"`
	Expires  time.Time `json:"expires,omitzero"`
	LastUsed time.Time `json:"last_used,omitzero"`
	// Token is there only when it has just been made.
	Token string `json:"token,omitempty"`
}

func describe(i auth.TokenInfo, longest time.Duration) ownToken {
	t := ownToken{ID: i.ID, Approves: true, Created: i.Created, Expires: i.Expires, LastUsed: i.LastUsed}
	if i.Own != nil {
		t.Name, t.Approves, t.Expires = i.Own.Name, i.Own.Approves, i.Created.Add(min(longest, i.Expires.Sub(i.Created)))
	}
	return t
}

func (s *Server) tokensOf(ctx context.Context, user string) ([]auth.TokenInfo, error) {
	infos, err := s.Tokens.List(ctx)
	return slices.DeleteFunc(infos, func(i auth.TokenInfo) bool { return i.User != user }), err
}

// mayManage returns the longest life of a token, or refuses the request. It
// takes a browser's own sign-in: a token that made tokens would never expire.
func (s *Server) mayManage(w http.ResponseWriter, r *http.Request, caller service.Caller) (longest time.Duration, ok bool) {
	settings := s.settings()
	if settings == nil || auth.HasToken(r) || caller.User == "" {
		httpjson.Fail(http.StatusForbidden, "forbidden", "your own tokens are managed in the console, after single sign-on").Write(w)
		return 0, false
	}
	return settings.TokenLifetime, true
}

// ServeTokens lists the caller's tokens, and says how long a new one may last.
func (s *Server) ServeTokens(w http.ResponseWriter, r *http.Request, caller service.Caller) {
	longest, ok := s.mayManage(w, r, caller)
	if !ok {
		return
	}
	infos, err := s.tokensOf(r.Context(), caller.User)
	if err != nil {
		s.unavailable(r, err).Write(w)
		return
	}
	tokens := []ownToken{}
	for _, info := range infos {
		tokens = append(tokens, describe(info, longest))
	}
	httpjson.Write(w, rawjson.Marshal(struct {
		Tokens  []ownToken `json:"tokens"`
		Longest float64    `json:"max_seconds"`
	}{tokens, longest.Seconds()}))
}

// ServeNewToken makes a token with the caller's name and claims.
func (s *Server) ServeNewToken(w http.ResponseWriter, r *http.Request, caller service.Caller) {
	longest, ok := s.mayManage(w, r, caller)
	if !ok {
		return
	}
	var in struct {
		Name     string  `json:"name"`
		Seconds  float64 `json:"seconds"`
		Approves bool    `json:"approves"`
	}
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&in)
	switch in.Name = plainName(in.Name); {
	case longest == 0:
		httpjson.Fail(http.StatusForbidden, "forbidden", "the operator does not let users make tokens (gateway.auth.sso.token_lifetime)").Write(w)
		return
	case err != nil || in.Name == "" || in.Seconds < 1 || in.Seconds > longest.Seconds():
		badRequest("bad_arguments", "give the token a name, and a life of 1 to %.0f seconds", longest.Seconds()).Write(w)
		return
	}
	if held, err := s.tokensOf(r.Context(), caller.User); err != nil {
		s.unavailable(r, err).Write(w)
		return
	} else if len(held) >= maxOwnTokens {
		httpjson.Fail(http.StatusConflict, "too_many", "you already have %d tokens: delete one first", len(held)).Write(w)
		return
	}
	secret, own := auth.NewToken(), &auth.OwnToken{Name: in.Name, Claims: caller.Claims, Approves: in.Approves}
	info, err := s.Tokens.AddOwn(r.Context(), secret, caller.User, caller.Groups, time.Duration(in.Seconds*float64(time.Second)), own)
	if err != nil {
		s.Log.Warn("a user's token could not be made", "user", caller.User, "error", err)
		httpjson.Fail(http.StatusServiceUnavailable, "unavailable", "the token could not be made: %v", err).Write(w)
		return
	}
	s.Log.Info("a user made a token", "user", caller.User, "id", info.ID, "approves", in.Approves, "expires", info.Expires)
	made := describe(info, longest)
	made.Token = secret
	httpjson.Write(w, rawjson.Marshal(made))
}

// ServeDeleteToken answers a POST whose path has the wildcard id.
func (s *Server) ServeDeleteToken(w http.ResponseWriter, r *http.Request, caller service.Caller) {
	if _, ok := s.mayManage(w, r, caller); !ok {
		return
	}
	switch deleted, err := s.Tokens.Delete(r.Context(), auth.TokenMatch{ID: r.PathValue("id"), User: caller.User}); {
	case err != nil:
		s.unavailable(r, err).Write(w)
	case len(deleted) == 0:
		httpjson.Fail(http.StatusNotFound, "not_found", "you have no token with that id").Write(w)
	default:
		s.Log.Info("a user deleted a token", "user", caller.User, "id", deleted[0].ID)
		httpjson.Write(w, []byte("{}"))
	}
}
