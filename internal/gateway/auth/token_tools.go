package auth

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// The arguments of the tools, under NorFab's names.
type arguments struct {
	Username string   `json:"username"`
	Token    string   `json:"token"`
	ID       string   `json:"id"`
	Groups   []string `json:"groups"`
	Expire   float64  `json:"expire"`
}

const (
	usernameProperty = `"username":{"type":"string","description":"The user"}`
	tokenProperty    = `"token":{"type":"string","description":"The token itself"}`
)

// Tools are the private tools of the built-in service that manage the tokens.
func (s *Tokens) Tools() []schema.Tool {
	return []schema.Tool{
		newTool("bearer_token_store", "Store a bearer token for a user. If none is given, make one and return it.", `"username"`,
			usernameProperty+`,`+tokenProperty+`,"groups":{"type":"array","items":{"type":"string"},"description":"The user's groups"},`+
				`"expire":{"type":["number","null"],"exclusiveMinimum":0,"maximum":3e9,"description":"Seconds until it expires"}`, s.storeTool),
		newTool("bearer_token_list", "List the bearer tokens in force, by id and never by value.", "", usernameProperty, s.listTool),
		newTool("bearer_token_check", "Say whether a bearer token is in force.", `"token"`, tokenProperty, s.checkTool),
		newTool("bearer_token_delete", "Delete bearer tokens by user, id or value, and say whether there were any.", "",
			usernameProperty+`,`+tokenProperty+`,"id":{"type":"string","description":"An id from bearer_token_list"}`, s.deleteTool),
	}
}

func newTool[Out any](name, description, required, properties string, run func(context.Context, arguments) (Out, error)) schema.Tool {
	tool := service.NewTool(service.Definition{
		Name: name, Description: description,
		InputSchema: json.RawMessage(`{"type":"object","properties":{` + properties + `},"required":[` + required + `],"additionalProperties":false}`),
	})
	return schema.Tool{Tool: tool, Handle: func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		var in arguments
		if err := json.Unmarshal(req.Args, &in); err != nil {
			return nil, err
		}
		out, err := run(ctx, in)
		if err != nil {
			return service.Failure("%v", err), nil
		}
		return service.Structured(rawjson.Marshal(out)), nil
	}}
}

type stored struct {
	TokenInfo
	Token string `json:"token,omitempty"`
}

func (s *Tokens) storeTool(ctx context.Context, in arguments) (out stored, err error) {
	if in.Token == "" {
		in.Token = NewToken()
		out.Token = in.Token
	}
	out.TokenInfo, err = s.Add(ctx, in.Token, in.Username, in.Groups, time.Duration(in.Expire*float64(time.Second)))
	return out, err
}

func (s *Tokens) listTool(ctx context.Context, in arguments) ([]TokenInfo, error) {
	infos, err := s.List(ctx)
	return slices.DeleteFunc(infos, func(i TokenInfo) bool { return i.Expired() || in.Username != "" && i.User != in.Username }), err
}

func (s *Tokens) checkTool(ctx context.Context, in arguments) (bool, error) {
	_, err := s.Inspect(ctx, in.Token)
	if errors.Is(err, errUnknownToken) || errors.Is(err, errExpiredToken) {
		return false, nil
	}
	return err == nil, err
}

func (s *Tokens) deleteTool(ctx context.Context, in arguments) (bool, error) {
	match := TokenMatch{ID: in.ID, User: in.Username, Token: in.Token}
	if match == (TokenMatch{}) {
		return false, errors.New("say which tokens to delete: give a username, an id or a token")
	}
	deleted, err := s.Delete(ctx, match)
	return len(deleted) > 0, err
}
