package service

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A Tool is an MCP definition, and what only Toolfab needs to know about it.
type Tool struct {
	Name string `json:"name"`
	// Def is the whole MCP definition, name included.
	Def rawjson.Object `json:"def"`

	// Original is the name that it had before the inventory renamed it, if it did.
	Original string   `json:"original,omitempty"`
	Tags     []string `json:"tags,omitempty"`
	// FullName is the name before its source had to shorten it, if it did. It is
	// for finding the tool, and rules do not match it.
	FullName string `json:"full_name,omitempty"`
	// Private keeps the tool from every door of the gateway: only jobs reach it.
	Private bool `json:"private,omitempty"`
	// Secret marks a tool whose arguments or result hold a credential. It is
	// called directly, and never recorded as a job.
	Secret bool `json:"secret,omitempty"`
	// Own marks a tool that the gateway lists under its bare name. It shows only
	// what has passed the guards, so only the audit and rate limits apply to it.
	Own bool `json:"-"`
	// OnAll makes a gateway call run on every worker instead of one.
	OnAll bool `json:"on_all,omitempty"`
	// Tasks is its support for the MCP Tasks extension.
	Tasks TaskSupport `json:"tasks,omitempty"`
	// Validate is the inventory's key of that name, or nil for a service that has none.
	Validate *bool `json:"validate,omitempty"`
	// The author's rules, which the gateway enforces before the inventory's.
	Guardrails       []Guardrail       `json:"guardrails,omitempty"`
	ResultGuardrails []ResultGuardrail `json:"result_guardrails,omitempty"`
}

// TaskSupport says whether a call may be handed back as an MCP task.
type TaskSupport string

// The kinds of task support. The zero value leaves the choice to the gateway.
const (
	TasksForbidden TaskSupport = "forbidden"
	TasksOptional  TaskSupport = "optional"
	TasksRequired  TaskSupport = "required"
)

// A Guardrail rejects a call by its arguments.
type Guardrail struct {
	Field       string   `json:"field"` // a dotted path, or * for every value
	Type        string   `json:"type"`  // contains, equals or regex
	Match       []string `json:"match"`
	Allow       bool     `json:"allow,omitempty"` // reject what does not match
	Message     string   `json:"message,omitempty"`
	Description string   `json:"description,omitempty"`
}

// A ResultGuardrail limits, rewrites or withholds a result.
type ResultGuardrail struct {
	Type        string   `json:"type"` // limit, replace or regex
	Match       []string `json:"match,omitempty"`
	Replace     string   `json:"replace,omitempty"`
	Limit       int      `json:"limit,omitempty"` // in bytes
	Keep        bool     `json:"keep,omitempty"`  // store what is over the limit
	Message     string   `json:"message,omitempty"`
	Description string   `json:"description,omitempty"`
}

// Hints are a tool's MCP annotations. Nil means that the tool does not say.
type Hints struct {
	Title       string `json:"title,omitempty"`
	ReadOnly    *bool  `json:"readOnlyHint,omitempty"`
	Destructive *bool  `json:"destructiveHint,omitempty"`
	Idempotent  *bool  `json:"idempotentHint,omitempty"`
	OpenWorld   *bool  `json:"openWorldHint,omitempty"`
}

// A Definition holds the parts from which [NewTool] writes an MCP definition.
// The schemas must be valid JSON; OutputSchema may describe any kind of value.
type Definition struct {
	Name, Title, Description  string
	InputSchema, OutputSchema json.RawMessage
	Hints                     Hints
}

// NewTool makes a tool. With no input schema it takes any object.
func NewTool(d Definition) *Tool {
	def := rawjson.Object{{Name: "name", Value: rawjson.Quote(d.Name)}}
	add := func(present bool, name string, value json.RawMessage) {
		if present {
			def = append(def, rawjson.Member{Name: name, Value: value})
		}
	}
	add(d.Title != "", "title", rawjson.Quote(d.Title))
	add(d.Description != "", "description", rawjson.Quote(d.Description))
	add(d.InputSchema != nil, "inputSchema", d.InputSchema)
	add(d.InputSchema == nil, "inputSchema", json.RawMessage(`{"type":"object"}`))
	add(d.OutputSchema != nil, "outputSchema", d.OutputSchema)
	add(d.Hints != Hints{}, "annotations", rawjson.Marshal(d.Hints))
	return &Tool{Name: d.Name, Def: def}
}

// ParseTool reads an MCP definition, keeping all of it.
func ParseTool(raw json.RawMessage) (*Tool, error) {
	def, err := rawjson.Parse(raw)
	if err != nil {
		return nil, fmt.Errorf("tool definition: %w", err)
	}
	name := def.Text("name")
	if name == "" {
		return nil, errors.New("tool definition has no name")
	}
	return &Tool{Name: name, Def: def}, nil
}

// ShownName is the name in the definition, which an override may have changed.
func (t *Tool) ShownName() string { return cmp.Or(t.Def.Text("name"), t.Name) }

// Clashes finds the tools that an override has given the name of another.
func Clashes(tools []*Tool) map[*Tool]error {
	clashes := map[*Tool]error{}
	for _, t := range tools {
		if name := t.ShownName(); name != t.Name {
			if i := slices.IndexFunc(tools, func(other *Tool) bool { return other != t && other.ShownName() == name }); i >= 0 {
				clashes[t] = fmt.Errorf("an override names it %q, as %s is named: choose another name", name, tools[i].Name)
			}
		}
	}
	return clashes
}

// Names are those that a rule may call the tool by, with its present one first.
func (t *Tool) Names() []string {
	if t.Original == "" {
		return []string{t.Name}
	}
	return []string{t.Name, t.Original}
}

// Description returns the tool's description, or "".
func (t *Tool) Description() string { return t.Def.Text("description") }

// InputSchema returns the schema of the arguments, or nil.
func (t *Tool) InputSchema() json.RawMessage { return t.Def.Get("inputSchema") }

// OutputSchema returns the schema of the structured content, or nil.
func (t *Tool) OutputSchema() json.RawMessage { return t.Def.Get("outputSchema") }

// ReadOnly reports whether the tool says that it changes nothing.
func (t *Tool) ReadOnly() bool { return t.Is(ReadOnly) }

// A Hint is one of MCP's annotations, as rules name it.
type Hint string

// The hints.
const (
	ReadOnly    Hint = "read_only"
	Destructive Hint = "destructive"
	Idempotent  Hint = "idempotent"
	OpenWorld   Hint = "open_world"
)

// Is reports whether a hint holds, with MCP's default where the tool is silent.
func (t *Tool) Is(hint Hint) bool {
	said := t.Def.Object("annotations")
	switch hint {
	case ReadOnly:
		return said.True("readOnlyHint")
	case Destructive:
		return said.True("destructiveHint") || string(said.Get("destructiveHint")) != "false" && !said.True("readOnlyHint")
	case Idempotent:
		return said.True("idempotentHint")
	}
	return hint == OpenWorld && string(said.Get("openWorldHint")) != "false"
}

// Repeatable reports whether the tool says that running it twice is harmless.
func (t *Tool) Repeatable() bool { return t.Is(ReadOnly) || t.Is(Idempotent) }

// Same reports whether another tool, which may be nil, has the same definition.
func (t *Tool) Same(other *Tool) bool {
	return t == other || other != nil && t.Def.Equal(other.Def)
}

// Published is a tool or a prompt as the gateway shows it.
type Published struct {
	// Name is the published name. OwnName is the name that Service knows it by.
	Name, Service, OwnName string
	// Aliases are the other names that a search by glob matches.
	Aliases []string
	// Def is the definition as the MCP door shows it.
	Def rawjson.Object
	// The effective rules: the author's, then the inventory's.
	Guardrails       []Guardrail
	ResultGuardrails []ResultGuardrail
}
