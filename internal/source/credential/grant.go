package credential

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

var errRevoked = errors.New("the authorization server refused the credentials")

// A grant is what one sign-in yields, and what is needed to renew it.
type grant struct {
	AccessToken  string    `json:"access_token"`
	RefreshToken string    `json:"refresh_token,omitempty"`
	Expiry       time.Time `json:"expiry,omitzero"`

	Issuer       string           `json:"issuer,omitempty"`
	TokenURL     string           `json:"token_url,omitempty"`
	AuthStyle    oauth2.AuthStyle `json:"auth_style,omitempty"`
	Resource     string           `json:"resource,omitempty"`
	Scopes       []string         `json:"scopes,omitempty"`
	ClientID     string           `json:"client_id,omitempty"`
	ClientSecret string           `json:"client_secret,omitempty"`
	// Preset means that the user named the client, and RedirectURI is as they gave it.
	Preset            bool   `json:"preset,omitempty"`
	RedirectURI       string `json:"redirect_uri,omitempty"`
	ClientCredentials bool   `json:"client_credentials,omitempty"`
}

func (g *grant) renewable() bool { return g.RefreshToken != "" || g.ClientCredentials }

// fetch gets a new access token, by the refresh token or the client's secret.
func (g *grant) fetch(ctx context.Context) error {
	// The usual refresh of package oauth2 cannot send the resource that MCP requires.
	config := clientcredentials.Config{
		ClientID: g.ClientID, ClientSecret: g.ClientSecret,
		TokenURL: g.TokenURL, AuthStyle: g.AuthStyle, EndpointParams: url.Values{},
	}
	if g.ClientCredentials {
		config.Scopes = g.Scopes
	} else {
		config.EndpointParams = url.Values{"grant_type": {"refresh_token"}, "refresh_token": {g.RefreshToken}}
	}
	if g.Resource != "" {
		config.EndpointParams.Set("resource", g.Resource)
	}
	client := newClient()
	defer client.CloseIdleConnections()
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Timeout: client.Timeout, Transport: sameOrigin{client.Transport}}))
	if err != nil {
		return tokenError(err)
	}
	g.take(token)
	return nil
}

func (g *grant) take(token *oauth2.Token) {
	g.AccessToken, g.Expiry = token.AccessToken, token.Expiry.UTC()
	g.RefreshToken = cmp.Or(token.RefreshToken, g.RefreshToken)
	if scope, _ := token.Extra("scope").(string); scope != "" {
		g.Scopes = strings.Fields(scope)
	}
}

// tokenError leaves out the body of a token endpoint's answer, which may echo a
// secret, and hides network errors from callers who would blame the MCP server.
func tokenError(err error) error {
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return errors.New(err.Error())
	}
	status := answer.Response.StatusCode
	if status == http.StatusBadRequest || status == http.StatusUnauthorized || answer.ErrorCode == "invalid_grant" {
		return fmt.Errorf("%w (%s)", errRevoked, cmp.Or(answer.ErrorCode, answer.Response.Status))
	}
	return fmt.Errorf("the token endpoint answered %s %s", answer.Response.Status, answer.ErrorCode)
}

// newClient makes the client for authorization servers. Its own dialer tells
// the SDK to allow those on a private network, as a company's often is.
func newClient() *http.Client {
	return &http.Client{
		Timeout:   30 * time.Second,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: new(net.Dialer).DialContext, ForceAttemptHTTP2: true},
	}
}

// tokenRequestFix corrects the SDK's token request, for which it has no options.
type tokenRequestFix struct {
	next       http.RoundTripper
	noResource bool
}

func (t tokenRequestFix) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Header.Get("Content-Type") != "application/x-www-form-urlencoded" {
		return t.next.RoundTrip(req)
	}
	defer req.Body.Close()
	req = req.Clone(req.Context())
	if err := req.ParseForm(); err != nil {
		return nil, err
	}
	if t.noResource {
		req.PostForm.Del("resource")
	}
	// A client with no secret must name itself in the form (RFC 6749, 4.1.3).
	if escaped, secret, basic := req.BasicAuth(); basic && secret == "" {
		id, _ := url.QueryUnescape(escaped) // package oauth2 escaped it
		req.PostForm.Set("client_id", id)
		req.Header.Del("Authorization")
	}
	form := req.PostForm.Encode()
	req.Body, req.GetBody, req.ContentLength = io.NopCloser(strings.NewReader(form)), nil, int64(len(form))
	return sameOrigin{t.next}.RoundTrip(req)
}

// sameOrigin stops a token request, whose form holds secrets, from being
// redirected to another origin.
type sameOrigin struct{ next http.RoundTripper }

func (t sameOrigin) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err != nil || resp.StatusCode/100 != 3 {
		return resp, err
	}
	if to, err := req.URL.Parse(resp.Header.Get("Location")); err != nil || to.Scheme != req.URL.Scheme || to.Host != req.URL.Host {
		resp.Body.Close()
		return nil, errors.New("the token endpoint redirects to another origin, where credentials must not follow")
	}
	return resp, nil
}
