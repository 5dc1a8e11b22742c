package inventory

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/service"
)

// An Override changes how the gateway publishes the tools that it picks. Its
// own tags and hints are the new ones, so it picks by service and name alone.
type Override struct {
	At      Position `yaml:"-"`
	Service []string `yaml:"service" inv:"filled"`
	Task    []string `yaml:"task" inv:"filled"`
	Tasks   []string `yaml:"tasks" inv:"filled"`

	// Name replaces the tool's part of the published name.
	Name        string   `yaml:"name" inv:"filled"`
	Title       string   `yaml:"title" inv:"filled,literal"`
	Description string   `yaml:"description" inv:"filled,literal"`
	Tags        []string `yaml:"tags"`
	Hints       Hints    `yaml:"hints"`

	Args map[string]ArgOverride `yaml:"args"`
}

// Hints replace those of a tool. One that is absent stays as the tool has it.
type Hints struct {
	ReadOnly    *bool `yaml:"read_only"`
	Destructive *bool `yaml:"destructive"`
	Idempotent  *bool `yaml:"idempotent"`
	OpenWorld   *bool `yaml:"open_world"`
}

// An ArgOverride changes one argument.
type ArgOverride struct {
	Description string          `yaml:"description" inv:"filled,literal"`
	Default     json.RawMessage `yaml:"default"`
	// Value fixes the argument. It is Secret if it came from a variable.
	Value  json.RawMessage `yaml:"value" inv:"variable"`
	Secret bool            `yaml:"-"`
	Hide   bool            `yaml:"hide"`
}

// Selector is what the override picks.
func (o *Override) Selector() *Selector {
	return &Selector{At: o.At, Service: o.Service, Task: o.Task, Tasks: o.Tasks}
}

func (o *Override) check() error {
	tools := slices.Concat(o.Task, o.Tasks)
	switch {
	case o.Name == "":
	case service.CheckName(o.Name) != nil:
		return fault("name", "%w", service.CheckName(o.Name))
	case len(tools) != 1 || strings.ContainsAny(tools[0], "*?["):
		return fault("name", "would give several tools one name: name just one under task")
	}
	return nil
}

func (a *ArgOverride) check() error {
	switch {
	case a.Value != nil && a.Default != nil:
		return fault("value", "a fixed argument has no default: keep one of the two")
	case bytes.Contains(a.Default, []byte("${")):
		return fault("default", "every caller sees a default, so it takes no variable: use value")
	case a.Value == nil && a.Default == nil && a.Description == "" && !a.Hide:
		return errors.New("changes nothing: give it a description, a default, a value or hide: true")
	}
	return nil
}

// markSecrets notes the fixed values that came from variables.
func (inv *Inventory) markSecrets() {
	for i, o := range inv.Gateway.Tools.Overrides {
		for name, arg := range o.Args {
			arg.Secret = inv.expanded[fmt.Sprintf("gateway.tools.overrides[%d].args.%s.value", i, name)]
			o.Args[name] = arg
		}
	}
}
