//go:build interop

// Command conformanceclient plays the client in the official conformance suite,
// through the packages behind toolfab list and call. It stands in only for the
// person: it follows sign-in links, and takes the default answer to a question.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/target"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/inventory/discover"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/credential"
	"github.com/toolfab/toolfab/internal/test/testserver"
)

// A scenario is what the suite says about one run.
type scenario struct {
	Name         string `json:"-"`
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
	ToolCalls    []struct {
		Name      string          `json:"name"`
		Arguments json.RawMessage `json:"arguments"`
	} `json:"toolCalls"`
}

func main() {
	s := scenario{Name: os.Getenv("MCP_CONFORMANCE_SCENARIO")}
	if given := os.Getenv("MCP_CONFORMANCE_CONTEXT"); given != "" {
		if err := json.Unmarshal([]byte(given), &s); err != nil {
			log.Fatal(err)
		}
	}
	if err := s.play(context.Background(), os.Args[len(os.Args)-1]); err != nil {
		log.Fatal(err)
	}
}

func (s scenario) play(ctx context.Context, address string) error {
	// Ports are used again, so each run is a user of its own.
	home, err := os.MkdirTemp("", "toolfab-conformance")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)
	for name, value := range map[string]string{"HOME": home, "XDG_CONFIG_HOME": home, "XDG_CACHE_HOME": home, "TOOLFAB_KEYRING": "off"} {
		err = errors.Join(err, os.Setenv(name, value))
	}
	server, resolveErr := target.Resolve(address, target.Options{Env: discover.System(), Warnf: log.Printf, SignIn: s.signIn()})
	if err := errors.Join(err, resolveErr); err != nil {
		return err
	}
	defer server.Close()
	requests, err := s.requests(ctx, server)
	for _, req := range requests {
		_, callErr := server.Call(ctx, req, answer)
		err = errors.Join(err, callErr)
	}
	return err
}

func (s scenario) signIn() *credential.LoginOptions {
	o := &credential.LoginOptions{
		ClientID: s.ClientID, ClientSecret: s.ClientSecret, ClientCredentials: strings.Contains(s.Name, "client-credentials"),
		Open: func(address string) { go func() { log.Println("visited:", testserver.Visit(address)) }() },
	}
	if s.Name == "auth/basic-cimd" {
		o.ClientID = "https://conformance-test.local/client-metadata.json"
	}
	return o
}

// requests are those that the scenario names, or else one for everything listed.
func (s scenario) requests(ctx context.Context, server *target.Target) ([]service.Request, error) {
	tools, err := server.Tools(ctx, "")
	if err != nil || s.Name == "json-schema-ref-no-deref" {
		return nil, err
	}
	var requests []service.Request
	for _, call := range s.ToolCalls {
		requests = append(requests, service.Request{Method: service.CallTool, Name: call.Name, Args: call.Arguments})
	}
	switch {
	case requests != nil:
		return requests, nil
	case s.Name == "json-schema-2020-12-preservation":
		args := rawjson.Object{}.With("schema", (&service.Catalog{Tools: tools}).Tool("json_schema_2020_12_tool").InputSchema())
		return []service.Request{{Method: service.CallTool, Name: "json_schema_echo", Args: args.JSON()}}, nil
	}
	for _, tool := range tools {
		schema := schema.NewOutline(tool.InputSchema())
		var words []string
		for _, name := range schema.Missing(nil) {
			words = append(words, name+"=1")
		}
		args, err := schema.Arguments(nil, words)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", tool.Name, err)
		}
		requests = append(requests, service.Request{Method: service.CallTool, Name: tool.Name, Args: args.JSON()})
	}
	if s.Name != "http-standard-headers" {
		return requests, nil
	}
	resources, resourcesErr := server.Resources(ctx)
	prompts, promptsErr := server.Prompts(ctx, "")
	for method, items := range map[service.Method][]service.Item{service.ReadResource: resources, service.GetPrompt: prompts} {
		for _, item := range items {
			requests = append(requests, service.Request{Method: method, Name: item.Name})
		}
	}
	return requests, errors.Join(resourcesErr, promptsErr)
}

// answer presses Enter at each field, and types yes at one that insists.
func answer(ctx context.Context, q service.Question) (json.RawMessage, error) {
	keys := strings.NewReader(strings.Repeat("\n", 20) + "yes\n")
	return term.PersonAt(term.IO{In: keys, Err: io.Discard}).Ask(ctx, q)
}
