package target

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/inventory/discover"
	"github.com/toolfab/toolfab/internal/source/oauth"
)

// Options are what a command line says about reaching a target.
type Options struct {
	// Command is a command line that stands in for the target.
	Command string
	// Transport forces that of a URL.
	Transport discover.Transport
	// Auth is oauth, none or a bearer token. Empty means oauth.
	Auth   string
	Header http.Header
	// Timeout bounds the start and each request. Zero takes the configured or
	// the default limits.
	Timeout time.Duration
	// KeepAlive is how long a stdio server stays up after its last use.
	KeepAlive time.Duration
	// SignIn is how to sign in when a server asks. With nil, that is an error.
	SignIn *oauth.Options

	Env discover.Env
	// Warnf may be called from any goroutine.
	Warnf func(format string, args ...any)
}

// Resolve finds what a target means. It starts nothing and asks nothing.
func Resolve(spec string, o Options) (*Target, error) {
	t := &Target{options: o}
	var err error
	switch lower := strings.ToLower(spec); {
	case o.Command != "" && spec != "":
		err = errors.New("give a target or --command, not both")
	case o.Command != "":
		err = t.addCommand()
	case spec == "":
		err = errors.New("name a server (a URL, a file, or a name from `toolfab discover`), or use --command")
	case strings.HasPrefix(lower, "http://"), strings.HasPrefix(lower, "https://"):
		t.addURL(spec)
	case isFile(spec):
		err = t.addFile(spec)
	default:
		err = t.addName(spec)
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Target) addCommand() error {
	words, err := discover.SplitCommand(t.options.Command, t.options.Env.OS)
	if err != nil {
		return fmt.Errorf("invalid --command: %w", err)
	}
	t.addProgram(t.options.Env.Dir+"\x00"+t.options.Command, Endpoint{label: discover.Masked(words...)}, func() (proc.Command, error) {
		return proc.Command{Path: words[0], Args: words[1:]}, nil
	})
	return nil
}

func (t *Target) addProgram(id string, e Endpoint, command func() (proc.Command, error)) {
	t.id = id
	t.servers = []*server{{id: id, target: t, locate: func() (Endpoint, error) {
		c, err := command()
		e.Command = &c
		return t.apply(e), err
	}}}
}

func (t *Target) addURL(address string) {
	t.id = address
	t.servers = []*server{{id: address, target: t, locate: func() (Endpoint, error) {
		e := endpointOf(discover.Server{URL: address, Transport: discover.TransportOf(address)})
		if t.options.Transport == discover.SSE && !e.SSE {
			path, query, hasQuery := strings.Cut(address, "?")
			e.URL, e.asGiven = strings.TrimRight(path, "/")+"/sse", address
			if hasQuery {
				e.URL += "?" + query
			}
		}
		return t.apply(e), nil
	}}}
}

func (t *Target) addName(name string) error {
	entry, err := discover.Find(t.options.Env, name)
	if errors.Is(err, discover.ErrNotFound) {
		if info, statErr := os.Stat(name); statErr == nil && info.IsDir() {
			return t.addFile(name)
		}
		if host, _, _ := strings.Cut(name, "/"); strings.HasPrefix(host, "localhost") || strings.Contains(host, ".") && host[0] != '.' {
			return fmt.Errorf("no server or file is named %q: for an address, start with http:// or https://", name)
		}
	}
	if err != nil {
		return err
	}
	t.addEntry(entry, entry.QualifiedName(), t.apply)
	t.id = t.servers[0].id
	return nil
}

func (t *Target) addEntry(entry discover.Entry, login string, apply func(Endpoint) Endpoint) {
	t.servers = append(t.servers, &server{
		name: entry.Name, id: entry.Path + "\x00" + entry.Name + "\x00" + entry.Summary(), target: t,
		locate: func() (Endpoint, error) {
			s, warnings, err := entry.Resolve()
			for _, warning := range warnings {
				t.options.Warnf("%s", warning)
			}
			e := endpointOf(s)
			e.login, e.label = login, entry.Name
			return apply(e), err
		},
	})
}

// isFile tells a path from the name of a server, which may hold a slash too.
func isFile(spec string) bool {
	if source, _, ok := strings.Cut(spec, ":"); ok && slices.Contains(discover.Sources(), source) {
		return false // as in cursor:next.js
	}
	info, err := os.Stat(spec)
	if err == nil && info.IsDir() {
		return filepath.Base(spec) != spec || spec == "." || spec == ".."
	}
	hasPath := filepath.IsAbs(spec) || strings.HasPrefix(spec, ".")
	return kindOf(spec) != unknownFile || hasPath || !errors.Is(err, fs.ErrNotExist) && filepath.Ext(spec) != ""
}

// apply lays the command line's choices over an endpoint.
func (t *Target) apply(e Endpoint) Endpoint {
	o := t.options
	if e.Command != nil && (o.hasCredentials() || o.Transport != "") {
		o.Warnf("--auth, --header and --transport apply only to HTTP servers, and this one is a program")
	}
	if o.Transport != "" {
		e.SSE = o.Transport == discover.SSE
	}
	if e.Header == nil {
		e.Header = http.Header{}
	}
	maps.Copy(e.Header, o.Header)
	switch o.Auth {
	case "", "none":
	case "oauth":
		e.OAuth.Off = false
		e.Header.Del("Authorization")
	default:
		e.Header.Set("Authorization", discover.Bearer(o.Auth))
	}
	return t.applyToAll(e)
}

// applyToAll is the part of apply that holds no credential.
func (t *Target) applyToAll(e Endpoint) Endpoint {
	e.OAuth.Off = e.OAuth.Off || t.options.Auth == "none"
	e.Timeout = cmp.Or(t.options.Timeout, e.Timeout, 10*time.Minute)
	e.StartTimeout = cmp.Or(t.options.Timeout, e.StartTimeout, 2*time.Minute)
	return e
}

func (o Options) hasCredentials() bool {
	return len(o.Header) > 0 || o.Auth != "" && o.Auth != "none" && o.Auth != "oauth"
}
