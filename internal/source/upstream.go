package source

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"path/filepath"
	"slices"

	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/inventory/discover"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/credential"
	"github.com/toolfab/toolfab/internal/source/oauth"
	"github.com/toolfab/toolfab/internal/source/upstream"
)

// openUpstream makes the service of an MCP server.
func openUpstream(inv *inventory.Inventory, name string, spec inventory.Service, log *slog.Logger) (service.Service, error) {
	if spec.Server != "" {
		if err := resolve(&spec, filepath.Dir(inv.Path), log); err != nil {
			return nil, err
		}
	}
	config := upstream.Config{
		Client: mcp.ClientConfig{
			URL: spec.URL, SSE: spec.Transport == "sse", Header: http.Header{}, Protocol: spec.Protocol,
			MaxResult: int(inv.Limits.Result), MaxItems: inv.Limits.Tools,
		},
		Isolate: spec.Isolation == "caller", MaxSessions: spec.MaxSessions, SessionIdle: spec.SessionIdle,
		Log: log,
	}
	switch {
	case spec.Command == "":
		signIn(&config, spec, credential.Vault{StateDir: inv.StateDir, Service: name})
	case spec.Auth != nil:
		return nil, fmt.Errorf("%s is a program, and auth is for servers at a URL: remove it", spec.Server)
	default:
		config.Client.Command = &proc.Command{Path: spec.Command, Args: spec.Args, Env: append(proc.Env(spec.Env), ancestryOf(inv.Path)), Dir: spec.Cwd}
	}
	secrets := slices.AppendSeq(secret.QuerySecrets(spec.URL), maps.Values(spec.Env))
	for name, value := range spec.Headers {
		config.Client.Header.Set(name, value)
		secrets = append(secrets, secret.WithParts(value)...)
	}
	if spec.Auth != nil {
		secrets = append(secrets, spec.Auth.Secret)
	}
	config.Scrubber = secret.NewScrubber(secret.Hidden, secret.ShortestSetting, secrets...)
	return upstream.Start(config), nil
}

// signIn gives the connections to a server at a URL their credentials.
func signIn(config *upstream.Config, spec inventory.Service, vault credential.Vault) {
	if spec.Auth == nil || spec.Auth.Type == inventory.Login {
		config.Client.Transport = oauth.Transport(spec.URL, spec.Server)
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

// resolve fills in an entry from an editor's configuration. Its own keys win.
func resolve(spec *inventory.Service, dir string, log *slog.Logger) error {
	env := discover.System()
	env.Dir = dir
	entry, err := discover.Find(env, spec.Server)
	if err != nil {
		return err
	}
	server, warnings, err := entry.Resolve()
	for _, warning := range warnings {
		log.Warn(warning)
	}
	spec.Command, spec.Args, spec.URL = server.Command, server.Args, server.URL
	spec.Cwd = cmp.Or(spec.Cwd, server.Cwd, dir)
	spec.Transport = cmp.Or(spec.Transport, string(server.Transport))
	spec.Env, spec.Headers = merge(server.Env, spec.Env), merge(server.Headers, spec.Headers)
	return err
}

func merge(base, over map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, base)
	maps.Copy(merged, over)
	return merged
}
