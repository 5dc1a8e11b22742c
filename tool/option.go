package tool

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// An Option adds to what [Func] learns from a function, or changes the copy that
// [Tool.With] makes. Nil adds nothing.
type Option interface{ apply(*config) }

// A config is a tool in the making.
type config struct {
	parts
	// def and middleware hold only what is new.
	def        service.Definition
	middleware []Middleware
}

func (c *config) take(options []Option) {
	for _, o := range options {
		if o != nil {
			o.apply(c)
		}
	}
}

func (c *config) fail(format string, args ...any) {
	c.err = errors.Join(c.err, fmt.Errorf(format, args...))
}

type option func(*config)

func (o option) apply(c *config) { o(c) }

// Name names the tool, with letters, digits, _ and -.
func Name(name string) Option { return option(func(c *config) { c.def.Name = name }) }

// Description replaces what a model reads about the tool, unless it is empty.
func Description(text string) Option {
	return option(func(c *config) { c.def.Description = cmp.Or(text, c.def.Description) })
}

// Title gives the name that hosts show to people.
func Title(title string) Option {
	return option(func(c *config) { c.def.Title, c.def.Hints.Title = title, title })
}

// Tags labels the tool, for filters and for search.
func Tags(tags ...string) Option {
	return option(func(c *config) { c.spec.Tags = append(c.spec.Tags, tags...) })
}

// InputSchema replaces the schema derived from the arguments' type, for rules
// that struct tags cannot state. The arguments may then be a [json.RawMessage].
func InputSchema(schema json.RawMessage) Option {
	return option(func(c *config) { c.def.InputSchema = c.compact("input", schema) })
}

// OutputSchema replaces the schema derived from the result's type. Nothing
// here checks results against it, but MCP clients do.
func OutputSchema(schema json.RawMessage) Option {
	return option(func(c *config) { c.def.OutputSchema = c.compact("output", schema) })
}

func (c *config) compact(which string, schema json.RawMessage) json.RawMessage {
	var buf bytes.Buffer
	if err := json.Compact(&buf, schema); err != nil {
		c.fail("the %s schema is not JSON: %w", which, err)
		return nil
	}
	if !rawjson.IsObject(buf.Bytes()) {
		c.fail("the %s schema is not a JSON object", which)
	}
	return buf.Bytes()
}

// Private hides the tool from every door of the gateway: only jobs reach it.
// [Manager.RegisterApp] takes it only when a [Filter] names it.
func Private() Option { return option(func(c *config) { c.spec.Private = true }) }

// OnAll makes a call through the gateway run on every worker that hosts the
// app, instead of on one.
func OnAll() Option { return option(func(c *config) { c.spec.OnAll = true }) }

// TaskSupport is the [Option] that says whether the gateway may answer a call
// with an MCP task, which the client polls. Without it the gateway decides.
type TaskSupport string

// The kinds of task support.
const (
	TasksForbidden TaskSupport = "forbidden"
	TasksOptional  TaskSupport = "optional"
	TasksRequired  TaskSupport = "required"
)

func (s TaskSupport) apply(c *config) {
	if s != TasksForbidden && s != TasksOptional && s != TasksRequired {
		c.fail("task support is forbidden, optional or required, not %q", string(s))
	}
	c.spec.Tasks = service.TaskSupport(s)
}

// A Hint is the [Option] that tells hosts how a tool behaves. [Not] denies one.
type Hint struct {
	name   service.Hint
	field  func(*service.Hints) **bool
	denied bool
}

func (h Hint) apply(c *config) {
	if h.field != nil {
		*h.field(&c.def.Hints) = new(!h.denied)
	}
}

// ReadOnly says that the tool changes nothing.
func ReadOnly() Hint {
	return Hint{name: service.ReadOnly, field: func(h *service.Hints) **bool { return &h.ReadOnly }}
}

// Destructive says that the tool may delete or overwrite, rather than only add.
func Destructive() Hint {
	return Hint{name: service.Destructive, field: func(h *service.Hints) **bool { return &h.Destructive }}
}

// Idempotent says that repeating a call has no further effect, so that it may
// be retried when its worker is lost.
func Idempotent() Hint {
	return Hint{name: service.Idempotent, field: func(h *service.Hints) **bool { return &h.Idempotent }}
}

// OpenWorld says that the tool deals with outside parties, as a web search does.
func OpenWorld() Hint {
	return Hint{name: service.OpenWorld, field: func(h *service.Hints) **bool { return &h.OpenWorld }}
}

// Not states the opposite of a hint, as in Not(Destructive()). Hosts assume
// that a tool is destructive and open-world unless it says otherwise.
func Not(h Hint) Hint { return Hint{h.name, h.field, !h.denied} }
