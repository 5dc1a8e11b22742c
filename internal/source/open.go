package source

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/toolfab/toolfab/internal/base/journal"
	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/mcp/upstream"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/command"
	"github.com/toolfab/toolfab/internal/source/credential"
	"github.com/toolfab/toolfab/internal/source/devices"
	"github.com/toolfab/toolfab/internal/source/graphql"
	"github.com/toolfab/toolfab/internal/source/openapi"
	"github.com/toolfab/toolfab/internal/source/webapi"
)

// open makes the service that an entry describes. It returns at once: a kind
// that is slow to start does so in the background.
func open(inv *inventory.Inventory, name string, spec inventory.Service, view *insight, locks *devices.Locks, yaml webapi.YAMLBudget, hits *limit.Hits, log *slog.Logger) (service.Service, error) {
	vault := credential.NewVault(inv.StateDir, name, spec, cmp.Or(spec.BaseURL, spec.OpenAPI, spec.GraphQL))
	api := webapi.Config{Spec: spec, Limits: inv.Limits, Vault: vault, YAML: yaml, Hits: hits, Log: log}
	switch {
	case spec.Commands != nil:
		launcher, err := confine(inv, name, spec, nil, log)
		if err != nil {
			return nil, err
		}
		s, err := command.New(spec, vault.Account, launcher)
		if err != nil {
			return nil, err
		}
		s.Journal, view.probe = view.journal, s.Probe
		return vault.Wrap(s), nil
	case spec.Devices != nil:
		s := devices.Start(name, *spec.Devices, locks, int(inv.Limits.Result), log)
		view.probe = s.Probe
		return s, nil
	case spec.OpenAPI != "":
		s := openapi.Start(api)
		view.probe = s.Probe
		return vault.Wrap(s), nil
	case spec.GraphQL != "":
		s := graphql.Start(api)
		view.probe = s.Probe
		return vault.Wrap(s), nil
	}
	return openUpstream(inv, name, spec, view.journal, hits, log)
}

// openUpstream makes the service of an MCP server.
func openUpstream(inv *inventory.Inventory, name string, spec inventory.Service, stderr *journal.Journal, hits *limit.Hits, log *slog.Logger) (service.Service, error) {
	server, warnings, err := spec.Locate(filepath.Dir(inv.Path))
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		log.Warn(warning)
	}
	vault := credential.NewVault(inv.StateDir, name, spec, server.URL)
	config := upstream.Config{
		ID: serviceID(inv.Path, name), Name: name, Journal: stderr,
		Client: server.ClientConfig(), Log: log, Secrets: secret.NewSent(secret.Hidden),
		Account: vault.Account, ListsAsUser: vault.Account != nil && credential.Shared(spec.Auth.Credential) == nil,
		Isolate: spec.Isolation == "caller" || vault.Account != nil, MaxSessions: spec.MaxSessions, SessionIdle: spec.SessionIdle,
	}
	config.Client.Protocol, config.Client.MaxResult, config.Client.MaxItems = spec.Protocol, int(inv.Limits.Result), inv.Limits.Tools
	if config.Client.TLS, err = clientTLS(spec.TLS); err != nil {
		return nil, err
	}
	config.Client.Hits = hits
	switch command := config.Client.Command; {
	case command == nil && spec.Auth != nil && spec.Auth.Env != "":
		return nil, fmt.Errorf("%s is at a URL, and auth.env is for programs: remove it", spec.Server)
	case command == nil && spec.Sandbox != nil:
		return nil, fmt.Errorf("%s is at a URL, and sandbox is for programs: remove it", spec.Server)
	case command == nil:
		signIn(&config, spec, server.Entry, vault)
	case spec.Auth != nil && spec.Auth.Env == "":
		return nil, fmt.Errorf("%s is a program, and auth is for servers at a URL: remove it, or give it per_user: true and env: NAME", spec.Server)
	default:
		if spec.Auth != nil {
			config.SecretEnv = spec.Auth.Env
			command.Env = append(command.Env, spec.Auth.Env+"="+spec.Auth.Secret)
			config.Secrets.Add(true, spec.Auth.Secret)
		}
		if command.Launcher, err = confine(inv, name, spec, command.Args, log); err != nil {
			return nil, err
		}
		config.Secrets.AddArgs(command.Args)
		for _, variable := range proc.NetworkEnv(server.Env) {
			_, value, _ := strings.Cut(variable, "=")
			config.Secrets.AddURL(value) // a proxy's may hold a password
		}
		command.Env = append(command.Env, Ancestry(inv.Path, name)...)
	}
	config.Secrets.Add(true, spec.Secrets...)
	config.Secrets.AddURL(server.URL)
	config.Secrets.AddEnv(server.Env)
	for name, value := range server.Headers {
		config.Secrets.AddHeader(name, value)
	}
	return vault.Wrap(upstream.Start(config)), nil
}

// signIn gives the connections to a server at a URL their credentials.
func signIn(config *upstream.Config, spec inventory.Service, entry string, vault credential.Vault) {
	if spec.Auth == nil || spec.Auth.Type == inventory.Login {
		config.Client.Transport = credential.LoginTransport(config.Client.URL, entry, spec.Server)
		if config.Client.Header.Get("Authorization") == "" && credential.HasLogin(config.Client.URL, entry) {
			config.Log.Warn("every caller acts as you, with your own toolfab login: for each user to connect their own account, set auth: {type: oauth}")
		}
		return
	}
	c := spec.Auth.Credential
	config.Client.Transport = credential.Transport(credential.Shared(c), nil)
	if config.ListsAsUser {
		config.Client.Transport = credential.Anonymous
	}
	if c.Personal() {
		integration := vault.Integration("", c)
		config.TransportFor = func(loan func() *service.Loan) func(http.RoundTripper) http.RoundTripper {
			return credential.Transport(integration, loan)
		}
	}
}
