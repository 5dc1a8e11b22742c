// Package oauth holds the OAuth requests that the command line and the gateway share.
package oauth

import (
	"context"
	"errors"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// ConsentURL is where a person signs in. The resource, which may be empty, takes
// the place of any in params.
func ConsentURL(config oauth2.Config, resource string, params map[string]string, state, verifier string) string {
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(verifier)}
	for name, value := range params {
		if name != "resource" {
			options = append(options, oauth2.SetAuthURLParam(name, value))
		}
	}
	if resource != "" {
		options = append(options, oauth2.SetAuthURLParam("resource", resource))
	}
	return config.AuthCodeURL(state, options...)
}

// Token asks for a token, and returns the scopes that it has. The request may
// have its own grant_type: the usual refresh of package oauth2 cannot send the
// resource that MCP requires.
//
// Some issuers need the scopes in a refresh and others refuse them there, so a
// refresh that is refused for its form is repeated without them. A code is
// redeemed without them.
func Token(ctx context.Context, request clientcredentials.Config) (_ *oauth2.Token, scopes []string, _ error) {
	scopes, kind := request.Scopes, request.EndpointParams.Get("grant_type")
	if kind == "authorization_code" {
		request.Scopes = nil
	}
	token, err := request.Token(ctx)
	refusal, refused := errors.AsType[*oauth2.RetrieveError](err)
	if refused && kind == "refresh_token" && len(scopes) > 0 && (refusal.ErrorCode == "invalid_scope" || refusal.ErrorCode == "invalid_request") {
		request.Scopes = nil
		token, err = request.Token(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	if granted, _ := token.Extra("scope").(string); granted != "" {
		scopes = strings.Fields(granted)
	}
	return token, scopes, nil
}
