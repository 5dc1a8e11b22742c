// Package inventory reads the file that says which services run and how the
// gateway publishes them.
//
// The structs are the format. A field's yaml tag is its key, and its inv tag
// may add: path (relative to the file), literal (no variable expands in it)
// or secret (masked when shown). A []string also takes a single string.
package inventory

import (
	"fmt"
	"time"
)

// An Inventory is a loaded file, with variables expanded and defaults set.
type Inventory struct {
	// Path is the file's absolute path, and StateDir the folder for its state.
	// Both are empty for a program that runs with no file.
	Path     string `yaml:"-"`
	StateDir string `yaml:"-"`
	// Warnings are faults that cost only one entry of an mcpServers file.
	Warnings []string `yaml:"-"`

	Name     string             `yaml:"name"`
	Broker   Broker             `yaml:"broker"`
	Worker   Worker             `yaml:"worker"`
	Jobs     Jobs               `yaml:"jobs"`
	Services map[string]Service `yaml:"services"`
	Gateway  Gateway            `yaml:"gateway"`
	Limits   Limits             `yaml:"limits"`
}

// Default is the inventory of an empty file.
func Default() *Inventory {
	return &Inventory{
		Worker:  Worker{MaxCalls: 256, Drain: 30 * time.Second},
		Jobs:    Jobs{Keep: 24 * time.Hour},
		Gateway: Gateway{Listen: "127.0.0.1:8001", Naming: "norfab", MaxName: 64},
		Limits: Limits{
			Request: 16 << 20, Result: 64 << 20, Depth: 200, Config: 128 << 20,
			Document: 128 << 20, Tools: 50_000, CallTime: 10 * time.Minute,
			Sessions: 10_000, SessionIdle: 30 * time.Minute,
		},
	}
}

// Limits bound what Toolfab accepts.
type Limits struct {
	Request     Size          `yaml:"request"`
	Result      Size          `yaml:"result"`
	Depth       int           `yaml:"depth"`
	Config      Size          `yaml:"config"`
	Document    Size          `yaml:"document"`
	Tools       int           `yaml:"tools"`
	CallTime    time.Duration `yaml:"call_time"`
	Sessions    int           `yaml:"sessions"`
	SessionIdle time.Duration `yaml:"session_idle"`
}

// A Size is a number of bytes, written as 4096, 512KiB or 16MB.
type Size int

// A Position is where something stands in the file. The loader fills in any
// struct field of this type.
type Position struct {
	File string
	Line int
}

func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// TLS names the files for one end of a TLS connection.
type TLS struct {
	Cert string `yaml:"cert" inv:"path"`
	Key  string `yaml:"key" inv:"path"`
	CA   string `yaml:"ca" inv:"path"`
}
