package service

import (
	"encoding/json"
	"regexp"
	"sync"

	"github.com/yosida95/uritemplate/v3"

	"github.com/toolfab/toolfab/internal/base/hosts"
)

// A State is the health of a service.
type State string

// The states of a service.
const (
	Starting State = "starting"
	Ready    State = "ready"
	Down     State = "down"
)

// A Kind says what makes a service.
type Kind string

// The kinds of service.
const (
	App     Kind = "app"
	MCP     Kind = "mcp"
	OpenAPI Kind = "openapi"
	GraphQL Kind = "graphql"
	Command Kind = "command"
	Devices Kind = "devices"
	Builtin Kind = "builtin"
)

// BuiltinName is the name of the service that every gateway has.
const BuiltinName = "fastmcp"

// RunScript is the one tool of the gateway's own whose call may become a task.
const RunScript = "run_script"

// A Catalog is what a service offers at one moment. It never changes once
// published, so its address identifies it. It crosses the broker as JSON.
type Catalog struct {
	State State `json:"state"`
	// Error is the last failure to start or to stay up. It holds no secret.
	Error string `json:"error,omitempty"`
	// Stderr is the last that its process printed before that failure. It may
	// quote any call, and has met no guardrail: read it through the guard.
	Stderr       string `json:"stderr,omitempty"`
	Kind         Kind   `json:"kind,omitempty"`
	Instructions string `json:"instructions,omitempty"`

	Tools     []*Tool `json:"tools,omitempty"`
	Prompts   []Item  `json:"prompts,omitempty"`
	Resources []Item  `json:"resources,omitempty"`
	Templates []Item  `json:"templates,omitempty"`

	// Hosts are those of a [Devices] service, sorted by name. Each of its tools
	// takes a [hosts.Filter] among its arguments, and answers as [ByHost] says.
	Hosts []hosts.Host `json:"hosts,omitempty"`

	// Reads, Completes and Subscribes say whether it answers those methods.
	Reads      bool `json:"reads,omitempty"`
	Completes  bool `json:"completes,omitempty"`
	Subscribes bool `json:"subscribes,omitempty"`

	// Account is set if each user has their own credential for it. Unlisted
	// means that it shows its tools only to a user, and none has come yet.
	Account  *Account `json:"account,omitempty"`
	Unlisted bool     `json:"unlisted,omitempty"`

	// Hops are the services of gateways that its requests may pass through.
	Hops []Hop `json:"hops,omitempty"`

	index  sync.Once
	byName map[string]*Tool

	itemIndex     sync.Once
	prompts, uris map[string]*Item

	templateIndex sync.Once
	patterns      []*regexp.Regexp // of Templates; nil for one that is malformed
}

// A Hop is a gateway's service that leads, or may lead, to another gateway. A
// service that finds itself among its server's hops is in a loop.
type Hop struct {
	ID string `json:"id"`
	// Path names the services on the way to it, as in "a -> b".
	Path string `json:"path,omitempty"`
}

// An Item is a prompt, a resource or a resource template.
type Item struct {
	// Name is what a request calls it: a name, a URI or a URI template.
	Name string `json:"name"`
	// Def is its whole MCP definition.
	Def json.RawMessage `json:"def"`
	// Tool is the tool that a prompt belongs to, if any. Such a prompt is
	// named <tool>__prompt_<name>.
	Tool string `json:"tool,omitempty"`
}

// With returns a copy of the catalog that has other tools and hosts.
func (c *Catalog) With(tools []*Tool, hosts []hosts.Host) *Catalog {
	return &Catalog{
		State: c.State, Error: c.Error, Stderr: c.Stderr, Kind: c.Kind, Instructions: c.Instructions,
		Tools: tools, Prompts: c.Prompts, Resources: c.Resources, Templates: c.Templates, Hosts: hosts,
		Completes: c.Completes, Subscribes: c.Subscribes, Account: c.Account, Unlisted: c.Unlisted,
	}
}

// Listed reports whether the catalog has all that its service offers.
func (c *Catalog) Listed() bool { return c.State == Ready && !c.Unlisted }

// Tool returns the named tool, or nil.
func (c *Catalog) Tool(name string) *Tool {
	c.index.Do(func() {
		c.byName = make(map[string]*Tool, len(c.Tools))
		for _, t := range c.Tools {
			c.byName[t.Name] = t
		}
	})
	return c.byName[name]
}

// Prompt returns the named prompt, or nil.
func (c *Catalog) Prompt(name string) *Item {
	c.itemIndex.Do(c.indexItems)
	return c.prompts[name]
}

// Resource returns the listed resource or template, or nil.
func (c *Catalog) Resource(uri string) *Item {
	c.itemIndex.Do(c.indexItems)
	return c.uris[uri]
}

func (c *Catalog) indexItems() {
	c.prompts, c.uris = map[string]*Item{}, map[string]*Item{}
	for i := range c.Prompts {
		c.prompts[c.Prompts[i].Name] = &c.Prompts[i]
	}
	for _, items := range [][]Item{c.Templates, c.Resources} {
		for i := range items {
			c.uris[items[i].Name] = &items[i]
		}
	}
}

// TemplatesOf lists the templates that a URI fills in.
func (c *Catalog) TemplatesOf(uri string) (names []string) {
	c.templateIndex.Do(func() {
		c.patterns = make([]*regexp.Regexp, len(c.Templates))
		for i, item := range c.Templates {
			if template, err := uritemplate.New(item.Name); err == nil {
				c.patterns[i] = template.Regexp()
			}
		}
	})
	for i, pattern := range c.patterns {
		if pattern != nil && pattern.MatchString(uri) {
			names = append(names, c.Templates[i].Name)
		}
	}
	return names
}

// ToolNames lists the tools' names in order.
func (c *Catalog) ToolNames() []string {
	names := make([]string, len(c.Tools))
	for i, t := range c.Tools {
		names[i] = t.Name
	}
	return names
}

// Lacks is the error for a request that a service of tools alone cannot answer.
func (c *Catalog) Lacks(req *Request) *Error {
	switch req.Method {
	case CallTool:
		return Unknown("tool", req.Name, c.ToolNames())
	case GetPrompt:
		return Unknown("prompt", req.Name, nil)
	case ReadResource, Subscribe:
		return Unknown("resource", req.Name, nil)
	}
	return Errorf(CodeMethodNotFound, "%s does not answer %s", req.Service, req.Method)
}
