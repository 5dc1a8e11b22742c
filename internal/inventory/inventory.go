// Package inventory reads the file that says which services run and how the
// gateway publishes them.
//
// The structs are the format. A field's yaml tag is its key, or ",inline" for
// a struct whose keys belong to its parent. An enum tag lists the values that a
// string may have. The inv tag may add, for the field and all inside it:
//
//	literal   no variable expands in it
//	secret    masked when shown
//
// and for the key itself:
//
//	path      relative to the file, unless it is a URL
//	private   a path that no sandbox may reach
//	filled    it may be absent but not empty, as that would widen a rule
//	required  it must be present
//	kind      exactly one of the struct's kind keys must be present
//	template  it may hold placeholders, and its struct has the field [Templates]
//	positive  it must be more than zero
//
// A list also takes a single value, a json.RawMessage takes anything and is
// never expanded, and a [Position] is filled in. A struct may have the methods
// of [defaulter] and [checker]. After changing a struct, run
//
//	go test ./internal/inventory -run TestSchema -update
package inventory

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/base/limit"
)

// An Inventory is a loaded file, with variables expanded and defaults set.
type Inventory struct {
	// Path is the file's absolute path, and StateDir the folder for its state.
	// Both are empty for a program that runs with no file.
	Path     string `yaml:"-"`
	StateDir string `yaml:"-"`
	// Warnings are faults that cost only one entry of an mcpServers file.
	Warnings []string `yaml:"-"`
	// Stamp is the [Inventory.StampNow] that its files had just before they were read.
	Stamp string `yaml:"-"`
	// Secrets are the values that ${file:PATH} gave.
	Secrets []string `yaml:"-"`
	// Empty means that the file holds nothing, as while an editor saves it.
	Empty bool `yaml:"-"`

	Name      string             `yaml:"name"`
	Broker    Broker             `yaml:"broker"`
	Worker    Worker             `yaml:"worker"`
	Jobs      Jobs               `yaml:"jobs"`
	Services  map[string]Service `yaml:"services"`
	Gateway   Gateway            `yaml:"gateway"`
	Telemetry Telemetry          `yaml:"telemetry"`
	Limits    Limits             `yaml:"limits"`

	expanded map[string]bool // the keys whose values came from variables
	files    []string        // those of ${file:PATH}, and the host files if there is a sandbox
}

// Default is the inventory of an empty file.
func Default() *Inventory {
	door := limit.DefaultDoor()
	return &Inventory{
		Worker: Worker{MaxCalls: 256, Drain: 30 * time.Second},
		Jobs:   Jobs{Keep: 24 * time.Hour, MaxSize: 2000 << 20},
		Gateway: Gateway{
			Listen: "127.0.0.1:8001", Naming: "norfab", MaxName: 64,
			Results:  Results{Expire: time.Hour, MaxSize: 512 << 20},
			Tasks:    Tasks{After: 10 * time.Second, MaxOpen: 1000},
			Approval: Approval{Expire: time.Hour},
			Audit:    Audit{Output: "file", MaxSize: 32 << 20, MaxFiles: 8},
		},
		Limits: Limits{
			Request: Size(door.Request), Result: Size(door.Result), Depth: door.Depth, Config: 128 << 20,
			Document: 128 << 20, Tools: 50_000, CallTime: door.CallTime,
			Calls: door.Calls, Sessions: door.Sessions, SessionIdle: door.SessionIdle,
			Scripts: ScriptLimits{Memory: 64 << 20, CPU: 5 * time.Second, Time: 10 * time.Minute, Calls: 1000, Output: 1 << 20, AtOnce: 32},
		},
	}
}

func (inv *Inventory) check() error {
	for _, name := range slices.Sorted(maps.Keys(inv.Services)) {
		at := inv.Services[name].At
		if name == BuiltinService {
			return at.Errorf("the name %q belongs to the built-in service: choose another", name)
		}
		if name != validName(name) {
			return at.Errorf("a service's name holds only letters, digits, - and _: change %q to %q", name, validName(name))
		}
	}
	return inv.checkToolsets()
}

// Limits bound what Toolfab accepts.
type Limits struct {
	Request     Size          `yaml:"request" inv:"positive"`
	Result      Size          `yaml:"result" inv:"positive"`
	Depth       int           `yaml:"depth" inv:"positive"`
	Config      Size          `yaml:"config" inv:"positive"`
	Document    Size          `yaml:"document" inv:"positive"`
	Tools       int           `yaml:"tools" inv:"positive"`
	CallTime    time.Duration `yaml:"call_time" inv:"positive"`
	Calls       int           `yaml:"calls" inv:"positive"`
	Sessions    int           `yaml:"sessions" inv:"positive"`
	SessionIdle time.Duration `yaml:"session_idle" inv:"positive"`
	// Memory is zero if the file leaves it to the system.
	Memory  Size         `yaml:"memory" inv:"positive"`
	Scripts ScriptLimits `yaml:"scripts"`
}

// ScriptLimits bound each call of run_script, and how many run.
type ScriptLimits struct {
	Memory Size          `yaml:"memory" inv:"positive"`
	CPU    time.Duration `yaml:"cpu" inv:"positive"`
	// Time leaves out the waits for an approval or an answer.
	Time   time.Duration `yaml:"time" inv:"positive"`
	Calls  int           `yaml:"calls" inv:"positive"`
	Output Size          `yaml:"output" inv:"positive"`
	AtOnce int           `yaml:"at_once" inv:"positive"`
}

func (l *ScriptLimits) check() error {
	if l.Memory < 1<<20 {
		return fault("memory", "must be at least 1MiB")
	}
	return nil
}

// ScriptLifetime is the longest that a script lasts, with all its waits.
func (inv *Inventory) ScriptLifetime() time.Duration {
	return inv.Limits.Scripts.Time + inv.Gateway.Approval.Expire
}

// Door returns those that an MCP endpoint applies.
func (l Limits) Door() limit.Door {
	return limit.Door{
		Request: int(l.Request), Result: int(l.Result), Depth: l.Depth, Calls: l.Calls, Sessions: l.Sessions,
		CallTime: l.CallTime, SessionIdle: l.SessionIdle,
	}
}

// A Size is a number of bytes, written as 4096, 512KiB or 16MB.
type Size int

// StateVariable names the environment variable that moves the state folder.
const StateVariable = "TOOLFAB_STATE_DIR"

const stateFolder = ".toolfab"

// AddressFile is where the process that holds a state folder tells the others
// how to reach it. It removes the file when it stops.
func AddressFile(stateDir string) string { return filepath.Join(stateDir, "broker.address") }

// Served reports whether a process holds the state beside a folder's
// inventories, or did until it was killed.
func Served(dir string) bool {
	_, err := os.Stat(AddressFile(filepath.Join(dir, stateFolder)))
	return err == nil
}

// usedFile is empty. It marks a state folder on which a gateway has served.
const usedFile = "gateway.used"

// MarkUsed notes that a gateway serves on a state folder.
func MarkUsed(stateDir string) error {
	return os.WriteFile(filepath.Join(stateDir, usedFile), nil, 0o600)
}

// Used reports whether [MarkUsed] has been called for a state folder.
func Used(stateDir string) bool {
	_, err := os.Stat(filepath.Join(stateDir, usedFile))
	return err == nil
}
