package target

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/inventory/discover"
	"github.com/toolfab/toolfab/internal/source/credential"
)

// Options are what a command line says about reaching a target.
type Options struct {
	// Command is a command line that stands in for the target.
	Command string
	// Transport forces that of a URL.
	Transport discover.Transport
	// Protocol fixes the MCP revision. Empty takes the newest that the server has.
	Protocol string
	// Auth is oauth, none or a bearer token. Empty means oauth.
	Auth   string
	Header http.Header
	// Timeout bounds the start and each request. Zero takes the configured or
	// the default limits.
	Timeout time.Duration
	// KeepAlive is how long a stdio server stays up after its last use.
	KeepAlive time.Duration
	// SignIn is how to sign in when a server asks. With nil, that is an error.
	SignIn *credential.LoginOptions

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

// Of makes a target of a server whose settings are known. A program also gets the variables of env.
func Of(s discover.Server, o Options, env ...string) *Target {
	t := &Target{id: s.URL + "\x00" + s.Command + "\x00" + strings.Join(s.Args, "\x00"), options: o}
	e := endpointOf(s)
	if e.Command != nil {
		e.Command.Env = append(e.Command.Env, env...)
	}
	t.servers = []*server{{id: t.id, target: t, locate: func() (Endpoint, error) { return t.applyToAll(e), nil }}}
	return t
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
	e.Protocol = t.options.Protocol
	e.OAuth.Off = e.OAuth.Off || t.options.Auth == "none"
	e.Timeout = cmp.Or(t.options.Timeout, e.Timeout, 10*time.Minute)
	e.StartTimeout = cmp.Or(t.options.Timeout, e.StartTimeout, 2*time.Minute)
	return e
}

func (o Options) hasCredentials() bool {
	return len(o.Header) > 0 || o.Auth != "" && o.Auth != "none" && o.Auth != "oauth"
}

type fileKind int

const (
	unknownFile fileKind = iota
	configFile
	inventoryFile
	pythonFile
	scriptFile
	goFile
)

func kindOf(path string) fileKind {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".json", ".jsonc":
		return configFile
	case ".yaml", ".yml":
		return inventoryFile
	case ".py":
		return pythonFile
	case ".js", ".mjs", ".cjs":
		return scriptFile
	case ".go":
		return goFile
	}
	return unknownFile
}

func (t *Target) addFile(spec string) error {
	info, err := os.Stat(spec)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("file not found: %s", spec)
	} else if err != nil {
		return err
	}
	path, err := filepath.Abs(spec)
	if err != nil {
		return err
	}
	var command func(path string) (proc.Command, error)
	switch kind := kindOf(path); {
	case info.IsDir():
		if sources, _ := fs.Glob(os.DirFS(path), "*.go"); len(sources) == 0 {
			return fmt.Errorf("%s is a folder with no Go package: name a file in it", spec)
		}
		command = func(path string) (proc.Command, error) { return t.goCommand(path, ".") }
	case kind == configFile:
		return t.addConfig(spec, path)
	case kind == inventoryFile:
		command = t.inventoryCommand
	case kind == pythonFile:
		command = pythonCommand
	case kind == scriptFile:
		command = nodeCommand
	case kind == goFile:
		command = func(path string) (proc.Command, error) { return t.goCommand(filepath.Dir(path), path) }
	default:
		return fmt.Errorf("%s is no .json, .yaml, .py, .js or .go file: to run a program, use --command", spec)
	}
	e := Endpoint{label: spec}
	if !info.IsDir() && kindOf(path) != inventoryFile { // an inventory reloads by itself
		e.stamp = info.ModTime().UTC().String()
	}
	t.addProgram(path, e, func() (proc.Command, error) { return command(path) })
	return nil
}

func (t *Target) addConfig(spec, path string) error {
	entries, warnings, err := discover.ReadFile(t.options.Env, path)
	if errors.Is(err, discover.ErrNoServers) {
		return fmt.Errorf("%s is not an MCPConfig file: it has no mcpServers key. If it is a FastMCP server config, start the server first, then query it:\n\n"+
			"  fastmcp run %[1]s\n  toolfab list http://localhost:8000/mcp", spec)
	} else if err != nil {
		return err
	}
	for _, warning := range warnings {
		t.options.Warnf("%s", warning)
	}
	if len(entries) == 0 {
		return fmt.Errorf("%s has no usable server under mcpServers", spec)
	}
	if t.options.hasCredentials() {
		t.options.Warnf("--auth and --header are not sent to the servers of a config file: give each entry its own headers")
	}
	for _, entry := range entries {
		t.addEntry(entry, "", t.applyToAll)
	}
	t.id = path
	return nil
}

func nodeCommand(path string) (proc.Command, error) {
	if _, err := exec.LookPath("node"); err != nil {
		return proc.Command{}, errors.New("a JavaScript file needs node on the PATH: install Node.js")
	}
	return proc.Command{Path: "node", Args: []string{path}}, nil
}

func pythonCommand(path string) (proc.Command, error) {
	args := []string{"run", path, "--no-banner"}
	if _, err := exec.LookPath("fastmcp"); err == nil {
		return proc.Command{Path: "fastmcp", Args: args}, nil
	}
	if _, err := exec.LookPath("uvx"); err == nil {
		return proc.Command{Path: "uvx", Args: append([]string{"fastmcp"}, args...)}, nil
	}
	return proc.Command{}, errors.New("a Python file needs fastmcp or uvx on the PATH: run `pip install fastmcp`, or install uv")
}

// serveCommand runs a program built on toolfab.Main for the inventory of a
// folder. It leaves nothing in that folder, unless it joins a process that
// already has its state there.
func (t *Target) serveCommand(dir, program string, args ...string) (proc.Command, error) {
	c := proc.Command{
		Path: program, Args: append(args, "--log-level", "warn", "--log-format", "json"),
		Stderr: &warnings{warnf: t.options.Warnf},
	}
	if inventory.Served(dir) || os.Getenv(inventory.StateVariable) != "" {
		return c, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return c, fmt.Errorf("no folder for the inventory's state (%w): set TOOLFAB_STATE_DIR", err)
	}
	state := filepath.Join(cache, "toolfab", "state", fmt.Sprintf("%.8x", sha256.Sum256([]byte(dir))))
	c.Env = append(os.Environ(), inventory.StateVariable+"="+state)
	return c, nil
}

func (t *Target) inventoryCommand(path string) (proc.Command, error) {
	self, err := os.Executable()
	if err != nil {
		return proc.Command{}, err
	}
	return t.serveCommand(filepath.Dir(path), self, "serve", "--stdio", "-i", path)
}

// goCommand runs in the package's folder, where its module and inventory are.
func (t *Target) goCommand(dir, pkg string) (proc.Command, error) {
	c, err := t.serveCommand(dir, "go", "run", pkg, "serve", "--stdio")
	c.Dir = dir
	return c, err
}

// warnings passes on the log of a served inventory, without which a service that
// failed to start would just be missing from the list.
type warnings struct {
	warnf   func(format string, args ...any)
	partial []byte
}

func (w *warnings) Write(p []byte) (int, error) {
	const longest = 64 << 10
	for piece := range bytes.Lines(p) {
		if len(w.partial) < longest {
			w.partial = append(w.partial, piece...)
		}
		if piece[len(piece)-1] != '\n' {
			continue
		}
		record, _ := rawjson.Parse(w.partial)
		if text := term.LogLine(record); text != "" {
			w.warnf("%s", text)
		}
		w.partial = nil
	}
	return len(p), nil
}
