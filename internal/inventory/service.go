package inventory

import "time"

// A Service is one entry of services. The key that is present decides its kind.
type Service struct {
	At Position `yaml:"-"`

	// An MCP server: a program, a URL, or a name from discover.
	Command string            `yaml:"command"`
	Args    []string          `yaml:"args"`
	Env     map[string]string `yaml:"env" inv:"secret"`
	Cwd     string            `yaml:"cwd" inv:"path"`
	URL     string            `yaml:"url"`
	Server  string            `yaml:"server"`
	// Transport is http or sse, and Protocol pins an MCP revision.
	Transport string `yaml:"transport"`
	Protocol  string `yaml:"protocol"`
	// Isolation is shared, or caller for a session of its own to each caller.
	Isolation   string        `yaml:"isolation"`
	MaxSessions int           `yaml:"max_sessions"`
	SessionIdle time.Duration `yaml:"session_idle"`

	Headers map[string]string `yaml:"headers" inv:"secret"`
	Timeout time.Duration     `yaml:"timeout"`
}
