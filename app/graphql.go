package app

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/secret"
)

// GraphQL is a client of the GraphQL endpoint at its API's BaseURL.
type GraphQL struct{ API }

// Query runs a query and decodes its data into out, unless that is nil.
// Variables is a struct, a map or nil. If the server reports errors they are
// returned as [GraphQLErrors], and out still gets any partial data.
//
// A query is retried as a GET is, so send nothing that has effects through it.
func (g *GraphQL) Query(ctx context.Context, query string, variables, out any) error {
	return g.run(ctx, query, variables, out, true)
}

// Mutate is [GraphQL.Query] for a mutation, which is retried only as a POST is.
func (g *GraphQL) Mutate(ctx context.Context, mutation string, variables, out any) error {
	return g.run(ctx, mutation, variables, out, false)
}

func (g *GraphQL) run(ctx context.Context, document string, variables, out any, safe bool) error {
	req, err := g.newRequest(ctx, http.MethodPost, "", []Option{
		Header("Accept", "application/graphql-response+json, application/json"),
		JSON(struct {
			Query     string `json:"query"`
			Variables any    `json:"variables,omitempty"`
		}{document, variables}),
	})
	if err != nil {
		return fmt.Errorf("GraphQL request: %w", err)
	}
	if safe {
		req.Header["Idempotency-Key"] = nil
	}
	sent := g.newSent()
	resp, statusErr := g.do(req, sent)
	if resp == nil {
		return statusErr
	}
	body, _ := rawjson.Parse(resp.Body)
	failures := readErrors(body.Get("errors"), sent)
	data := body.Get("data")
	switch {
	case statusErr != nil && failures != nil:
		return &redactedError{fmt.Sprintf("%v (HTTP %d)", failures, resp.StatusCode), fmt.Errorf("%w: %w", failures, statusErr)}
	case statusErr != nil:
		return statusErr
	case rawjson.IsNull(data) && failures == nil:
		return fmt.Errorf("%s: the response (%s) has neither data nor errors: is this a GraphQL endpoint?", describe(req), resp.Header.Get("Content-Type"))
	}
	if out != nil && !rawjson.IsNull(data) {
		err = decodeJSON(data, out)
	}
	if failures != nil {
		return failures
	} else if err != nil {
		return fmt.Errorf("%s: the data is not what was expected: %w", describe(req), err)
	}
	return nil
}

func readErrors(raw json.RawMessage, sent *secret.Sent) GraphQLErrors {
	if rawjson.IsNull(raw) {
		return nil
	}
	text := sent.InErrors().Text(string(raw))
	var failures GraphQLErrors
	if decodeJSON([]byte(text), &failures) != nil {
		return GraphQLErrors{{Message: text}}
	}
	if len(failures) == 0 {
		return nil
	}
	return failures
}

// A GraphQLError is one entry of a response's errors.
type GraphQLError struct {
	Message string `json:"message"`
	// Path leads to the field that failed, by names and indexes.
	Path       []any           `json:"path,omitempty"`
	Extensions json.RawMessage `json:"extensions,omitempty"`
}

// GraphQLErrors are the errors that a GraphQL server reported.
type GraphQLErrors []GraphQLError

// Error gives each message with its path.
func (e GraphQLErrors) Error() string {
	messages := make([]string, len(e))
	for i, failure := range e {
		messages[i] = failure.Message
		if steps, _ := texts(failure.Path); len(steps) > 0 {
			messages[i] += " (at " + strings.Join(steps, ".") + ")"
		}
	}
	return "GraphQL: " + strings.Join(messages, "; ")
}
