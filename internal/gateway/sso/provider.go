package sso

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"

	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/inventory"
)

// providerTimeout bounds a request for tokens.
const providerTimeout = 10 * time.Second

// A provider is the gateway's side of OpenID Connect.
type provider struct {
	discovering singleflight.Group
	last        atomic.Pointer[discovery]
}

type discovery struct {
	configured string // the issuer as the inventory has it
	auth.Metadata
}

// discover asks the provider afresh, so that nobody is sent to one that is down.
func (p *provider) discover(ctx context.Context, issuer string) (auth.Metadata, error) {
	done := p.discovering.DoChan(issuer, func() (any, error) {
		m, err := auth.Discover(context.WithoutCancel(ctx), issuer) // others wait for it too
		if err == nil {
			err = m.CheckSignIn()
		}
		if err == nil {
			p.last.Store(&discovery{issuer, m})
		}
		return m, err
	})
	select {
	case result := <-done:
		return result.Val.(auth.Metadata), result.Err
	case <-ctx.Done():
		return auth.Metadata{}, context.Cause(ctx)
	}
}

func (p *provider) known(ctx context.Context, issuer string) (auth.Metadata, error) {
	if last := p.last.Load(); last != nil && last.configured == issuer {
		return last.Metadata, nil
	}
	return p.discover(ctx, issuer)
}

func oauthConfig(settings *inventory.SSO, m auth.Metadata, callback string) *oauth2.Config {
	c := &oauth2.Config{
		ClientID: settings.ClientID, ClientSecret: settings.Secret, RedirectURL: callback, Scopes: []string{"openid"},
		Endpoint: oauth2.Endpoint{AuthURL: m.Authorization, TokenURL: m.Token, AuthStyle: oauth2.AuthStyleInParams},
	}
	if settings.Secret != "" && (m.ClientAuth == nil || slices.Contains(m.ClientAuth, "client_secret_basic")) {
		c.Endpoint.AuthStyle = oauth2.AuthStyleInHeader
	}
	scopes := settings.Scopes
	if scopes == nil {
		scopes = []string{"email", "profile"}
		if m.Scopes != nil {
			scopes = slices.DeleteFunc(append(scopes, "groups", "offline_access"), func(s string) bool { return !slices.Contains(m.Scopes, s) })
		}
	}
	for _, scope := range scopes {
		if scope != "openid" {
			c.Scopes = append(c.Scopes, scope)
		}
	}
	return c
}

func signInURL(settings *inventory.SSO, c *oauth2.Config, state string, in signIn) string {
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(in.Verifier), oauth2.SetAuthURLParam("nonce", in.Nonce)}
	// OpenID Connect grants offline_access only with this prompt.
	if _, set := settings.Params["prompt"]; !set && slices.Contains(c.Scopes, "offline_access") {
		options = append(options, oauth2.SetAuthURLParam("prompt", "consent"))
	}
	for name, value := range settings.Params {
		if value != "" {
			options = append(options, oauth2.SetAuthURLParam(name, value))
		}
	}
	return c.AuthCodeURL(state, options...)
}

// providerTokens are all that the gateway keeps of an answer. Either may be empty.
type providerTokens struct{ id, refresh string }

// errGrantEnded means that the provider no longer honours a code or a refresh token.
var errGrantEnded = errors.New("it answered invalid_grant")

// ask makes one request for tokens. Its error holds no secret.
func (p *provider) ask(ctx context.Context, settings *inventory.SSO, callback string, request func(context.Context, *oauth2.Config) (*oauth2.Token, error)) (providerTokens, error) {
	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	m, err := p.known(ctx, settings.Issuer)
	if err != nil {
		return providerTokens{}, err
	}
	client := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	token, err := request(context.WithValue(ctx, oauth2.HTTPClient, client), oauthConfig(settings, m, callback))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return providerTokens{}, explain(refused, settings.Secret)
	} else if err != nil {
		return providerTokens{}, err
	}
	id, _ := token.Extra("id_token").(string)
	return providerTokens{id, token.RefreshToken}, nil
}

// explain leaves out the body, in which a server may repeat what it was sent.
func explain(refused *oauth2.RetrieveError, secret string) error {
	words := strings.TrimSpace(refused.ErrorCode + " " + refused.ErrorDescription)
	if secret != "" {
		words = strings.ReplaceAll(words, secret, "***")
	}
	switch refused.ErrorCode {
	case "invalid_grant":
		return errGrantEnded
	case "invalid_client", "unauthorized_client":
		return fmt.Errorf("it refused the gateway's own credentials (%.300s): check client_id and secret under gateway.auth.sso", words)
	}
	return fmt.Errorf("its token endpoint answered with status %d (%.300s)", refused.Response.StatusCode, cmp.Or(words, "no reason given"))
}
