package source

import (
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"

	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/command"
	"github.com/toolfab/toolfab/internal/source/credential"
	"github.com/toolfab/toolfab/internal/source/graphql"
	"github.com/toolfab/toolfab/internal/source/openapi"
	"github.com/toolfab/toolfab/internal/source/upstream"
	"github.com/toolfab/toolfab/internal/source/webapi"
)

// open makes the service that an entry describes. It returns at once: a kind
// that is slow to start does so in the background.
func open(inv *inventory.Inventory, name string, spec inventory.Service, log *slog.Logger) (service.Service, error) {
	api := webapi.Config{Spec: spec, Limits: inv.Limits, Vault: credential.Vault{StateDir: inv.StateDir, Service: name}, Log: log}
	switch {
	case spec.Commands != nil:
		return command.New(spec)
	case spec.OpenAPI != "":
		return openapi.Start(api), nil
	case spec.GraphQL != "":
		return graphql.Start(api), nil
	}
	return openUpstream(inv, name, spec, log)
}

// openUpstream makes the service of an MCP server.
func openUpstream(inv *inventory.Inventory, name string, spec inventory.Service, log *slog.Logger) (service.Service, error) {
	server, warnings, err := spec.Locate(filepath.Dir(inv.Path))
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		log.Warn(warning)
	}
	config := upstream.Config{
		Client: server.ClientConfig(), Log: log, Secrets: secret.NewSent(secret.Hidden),
		Isolate: spec.Isolation == "caller", MaxSessions: spec.MaxSessions, SessionIdle: spec.SessionIdle,
	}
	config.Client.Protocol, config.Client.MaxResult, config.Client.MaxItems = spec.Protocol, int(inv.Limits.Result), inv.Limits.Tools
	switch command := config.Client.Command; {
	case command == nil:
		signIn(&config, spec, credential.Vault{StateDir: inv.StateDir, Service: name})
	case spec.Auth != nil:
		return nil, fmt.Errorf("%s is a program, and auth is for servers at a URL: remove it", spec.Server)
	default:
		config.Secrets.AddArgs(command.Args)
		command.Env = append(command.Env, ancestryOf(inv.Path))
	}
	config.Secrets.AddURL(server.URL)
	config.Secrets.AddEnv(server.Env)
	for name, value := range server.Headers {
		config.Secrets.AddHeader(name, value)
	}
	return upstream.Start(config), nil
}

// signIn gives the connections to a server at a URL their credentials.
func signIn(config *upstream.Config, spec inventory.Service, vault credential.Vault) {
	if spec.Auth == nil || spec.Auth.Type == inventory.Login {
		config.Client.Transport = credential.LoginTransport(config.Client.URL, spec.Server)
		return
	}
	c := spec.Auth.Credential
	config.Client.Transport = credential.Transport(credential.Shared(c), service.Caller{})
	if c.PerUser {
		integration := vault.Integration("", c)
		config.Isolate = true
		config.TransportFor = func(caller service.Caller) func(http.RoundTripper) http.RoundTripper {
			return credential.Transport(integration, caller)
		}
	}
}
