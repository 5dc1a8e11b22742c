package inventory

import (
	"cmp"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/inventory/discover"
	"github.com/toolfab/toolfab/internal/service"
)

// BuiltinService is the name of the service that every gateway has.
const BuiltinService = service.BuiltinName

// A Service is one entry of services. The key that is present decides its kind.
type Service struct {
	At Position `yaml:"-"`
	// Secrets are the values in it that ${file:PATH} gave.
	Secrets   []string  `yaml:"-" json:",omitempty"`
	Templates Templates `yaml:"-" json:",omitempty"`

	// An MCP server: a program, a URL, or a name from discover.
	Command string            `yaml:"command" inv:"kind"`
	Args    []string          `yaml:"args"`
	Env     map[string]string `yaml:"env" inv:"secret,template"`
	Cwd     string            `yaml:"cwd" inv:"path"`
	URL     string            `yaml:"url" inv:"kind"`
	Server  string            `yaml:"server" inv:"kind"`
	// Transport is http or sse, and Protocol fixes an MCP revision.
	Transport string `yaml:"transport" enum:"http,sse"`
	Protocol  string `yaml:"protocol" enum:"2026-07-28,2025-11-25,2025-06-18,2025-03-26,2024-11-05"`
	// Isolation is shared, or caller for a session of its own to each caller.
	Isolation   string        `yaml:"isolation" enum:"shared,caller"`
	MaxSessions int           `yaml:"max_sessions"`
	SessionIdle time.Duration `yaml:"session_idle"`
	TLS         *ClientTLS    `yaml:"tls" inv:"filled"`

	// Commands are published as tools. Env and Cwd hold for each of them.
	Commands map[string]CommandTool `yaml:"tasks" inv:"kind"`

	// Sandbox confines the program of an MCP server, or the commands.
	Sandbox *Sandbox `yaml:"sandbox" inv:"filled"`

	Devices *Devices `yaml:"devices" inv:"kind"`

	API `yaml:",inline"`

	// App makes the entry the settings of a Go app that the program has.
	App bool `yaml:"app" inv:"kind"`

	Headers map[string]string `yaml:"headers" inv:"secret"`
	Auth    *SignIn           `yaml:"auth" inv:"filled"`
	Timeout time.Duration     `yaml:"timeout"`
}

// ClientTLS holds the PEM files with which a service reaches a server over https.
type ClientTLS struct {
	Cert string `yaml:"cert" inv:"path,filled"`
	Key  string `yaml:"key" inv:"path,private,filled"`
	// CA replaces the system's authorities.
	CA string `yaml:"ca" inv:"path,filled"`
}

func (t *ClientTLS) check() error {
	if (t.Cert == "") != (t.Key == "") {
		return fault("cert", "and key go together: give both, which may be one file")
	}
	return nil
}

func (s *Service) check() error {
	if s.Devices != nil && s.Auth != nil {
		return fault("auth", "has no meaning beside devices: their credentials go in the hosts, groups or defaults file")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Commands)) {
		if name != validName(name) {
			return fault("tasks", "a task's name holds only letters, digits, - and _: change %q to %q", name, validName(name))
		}
	}
	return cmp.Or(s.checkKind(), s.checkApp(), s.checkAPI(), s.checkAuth(), checkURL("url", s.URL))
}

func (s *Service) checkApp() error {
	switch {
	case !s.App:
		return nil
	case s.Auth != nil:
		return fault("auth", "has no meaning beside app: a Go app has its credentials in its code")
	case s.Include.Paths != nil || s.Include.Methods != nil || s.Exclude.Paths != nil || s.Exclude.Methods != nil:
		return fault("app", "has no paths or methods: include and exclude its tools by names or tags")
	}
	return nil
}

// Locate says where a service's MCP server is. For the key server it reads the
// editor's entry, looking from dir, and lays the service's own keys over it.
func (s *Service) Locate(dir string) (server discover.Server, warnings []string, err error) {
	server = discover.Server{Transport: discover.Stdio, Command: s.Command, Args: s.Args, URL: s.URL}
	if s.Server != "" {
		env := discover.System()
		env.Dir = dir
		entry, err := discover.Find(env, s.Server)
		if err != nil {
			return server, nil, err
		}
		if server, warnings, err = entry.Resolve(); err != nil {
			return server, nil, err
		}
	} else if s.URL != "" {
		server.Transport = discover.HTTP
	}
	if server.URL != "" {
		server.Transport = cmp.Or(discover.Transport(s.Transport), server.Transport)
	}
	server.Cwd = cmp.Or(s.Cwd, server.Cwd, dir)
	server.Env, server.Headers = overlay(server.Env, s.Env), overlay(server.Headers, s.Headers)
	return server, warnings, nil
}

func overlay(base, over map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, base)
	maps.Copy(merged, over)
	return merged
}

// anchor makes a program and its arguments relative to the file's folder.
func (s *Service) anchor(dir string) {
	s.stamp()
	if s.Command == "" && s.Commands == nil {
		return
	}
	if s.Cwd == "" {
		s.Cwd = dir
	}
	s.Command = anchorProgram(dir, s.Command)
	for _, tool := range s.Commands {
		tool.Run[0] = anchorProgram(dir, tool.Run[0])
	}
}

func anchorProgram(dir, program string) string {
	if strings.ContainsAny(program, "/"+string(filepath.Separator)) {
		return resolvePath(dir, program)
	}
	return program
}

// validName returns the nearest valid name for a service.
func validName(name string) string {
	if name == "" {
		return "server"
	}
	return strings.Map(func(r rune) rune {
		if r == '-' || isNameChar(r) {
			return r
		}
		return '_'
	}, name)
}

// kindsOf says which kinds of service take a key. Any other key suits them all.
func kindsOf(key string) []string {
	switch key {
	case "args":
		return []string{"command"}
	case "env", "cwd", "sandbox":
		return []string{"command", "server", "tasks"}
	case "transport", "tls":
		return []string{"url", "server"}
	case "protocol", "isolation", "max_sessions", "session_idle":
		return []string{"command", "url", "server"}
	case "headers":
		return []string{"url", "server", "openapi", "graphql"}
	case "base_url", "output_schemas", "validate", "omit":
		return []string{"openapi"}
	case "schema", "operations", "mutations", "depth", "scalars":
		return []string{"graphql"}
	case "include", "exclude":
		return []string{"openapi", "graphql", "app"}
	case "names":
		return []string{"openapi", "graphql"}
	}
	return nil
}

// checkKind refuses a key that the service's kind would ignore.
func (s *Service) checkKind() error {
	v := reflect.ValueOf(s).Elem()
	set := slices.DeleteFunc(fieldsOf(v.Type()), func(f field) bool { return v.FieldByIndex(f.index).IsZero() })
	for _, kind := range keysWith(set, "kind") {
		for _, f := range set {
			if kinds := kindsOf(f.key); kinds != nil && !slices.Contains(kinds, kind) {
				return fault(f.key, "has no meaning beside %s: it goes with %s", kind, strings.Join(kinds, " or "))
			}
		}
	}
	return nil
}
