package tool

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A Prompt is an MCP prompt: messages that a user picks to start a task. An
// [App] lists its prompts in ListPrompts. As an [Option] it is about using one
// tool, and is published as <tool>__prompt_<name> to those who may call that.
type Prompt struct {
	Name, Title, Description string
	Arguments                []PromptArgument
	// Text is the user's message, in which {{name}} stands for an argument.
	Text string
	// Messages makes the prompt, in place of Text. It gets only declared
	// arguments, and all the required ones.
	Messages func(ctx context.Context, args map[string]string) ([]Message, error) `json:"-"`
	// Complete, if set, suggests values for the arguments.
	Complete Completer `json:"-"`
}

// A PromptArgument is a piece of text that the user of a [Prompt] fills in.
type PromptArgument struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Required    bool   `json:"required,omitempty"`
}

// A Message is one turn of a [Prompt].
type Message struct {
	// Role is user, which is the default, or assistant.
	Role    string
	Content Content
}

// A Completer suggests values for an argument of a [Prompt] or a variable of a
// [Resource], best first. It gets the name, what the user has typed of the
// value, and the others that are filled in. Clients get the first 100.
type Completer func(ctx context.Context, name, typed string, others map[string]string) ([]string, error)

func (p Prompt) apply(c *config) {
	p.Arguments = slices.Clone(p.Arguments)
	c.prompts = append(c.prompts, p)
}

func slotPattern() *regexp.Regexp { return regexp.MustCompile(`{{\s*([\w-]+)\s*}}`) }

func checkPrompts(prompts []Prompt) error {
	for i, p := range prompts {
		if err := service.CheckName(p.Name); err != nil {
			return fmt.Errorf("prompt: %w", err)
		}
		if slices.ContainsFunc(prompts[:i], func(other Prompt) bool { return other.Name == p.Name }) {
			return fmt.Errorf("two prompts are named %s", p.Name)
		}
		if p.Text != "" && p.Messages != nil {
			return fmt.Errorf("prompt %s has both Text and Messages: keep one", p.Name)
		}
		for _, slot := range slotPattern().FindAllStringSubmatch(p.Text, -1) {
			if !slices.Contains(p.names(), slot[1]) {
				return fmt.Errorf("prompt %s uses %s, which is not among its Arguments", p.Name, slot[0])
			}
		}
	}
	return nil
}

func (p *Prompt) names() []string {
	names := make([]string, len(p.Arguments))
	for i, a := range p.Arguments {
		names[i] = a.Name
	}
	return names
}

// item is the prompt's definition, as part of a tool unless that is "".
func (p *Prompt) item(tool string) service.Item {
	name := p.Name
	if tool != "" {
		name = tool + "__prompt_" + p.Name
	}
	return service.Item{Name: name, Tool: tool, Def: rawjson.Marshal(struct {
		Name        string           `json:"name"`
		Title       string           `json:"title,omitempty"`
		Description string           `json:"description,omitempty"`
		Arguments   []PromptArgument `json:"arguments,omitempty"`
	}{name, p.Title, p.Description, p.Arguments})}
}

func (p *Prompt) arguments(req *service.Request) (map[string]string, error) {
	values := map[string]string{}
	if !rawjson.IsNull(req.Args) && json.Unmarshal(req.Args, &values) != nil {
		return nil, service.Errorf(service.CodeInvalidParams, "the arguments of prompt %s must be strings", req.Name)
	}
	for name := range values {
		if !slices.Contains(p.names(), name) {
			return nil, service.Unknown("argument", name, p.names())
		}
	}
	for _, a := range p.Arguments {
		if _, given := values[a.Name]; a.Required && !given {
			return nil, service.Errorf(service.CodeInvalidParams, "prompt %s needs the argument %s", req.Name, a.Name)
		}
	}
	return values, nil
}

func (p *Prompt) fill(ctx context.Context, values map[string]string) ([]Message, error) {
	if p.Messages != nil {
		return p.Messages(ctx, values)
	}
	slots := slotPattern()
	text := slots.ReplaceAllStringFunc(p.Text, func(slot string) string { return values[slots.FindStringSubmatch(slot)[1]] })
	return []Message{{Content: Text(text)}}, nil
}

// handle gets the prompt, or completes one of its arguments.
func (p *Prompt) handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	if req.Method == service.Complete {
		return p.Complete.handle(ctx, req, p.names())
	}
	values, err := p.arguments(req)
	if err != nil {
		return nil, err
	}
	messages, err := p.fill(ctx, values)
	if err != nil {
		return nil, err
	}
	type turn struct {
		Role    string `json:"role"`
		Content block  `json:"content"`
	}
	turns := make([]turn, len(messages))
	for i, m := range messages {
		turns[i] = turn{cmp.Or(m.Role, "user"), blockOf(m.Content)}
		if role := turns[i].Role; (role != "user" && role != "assistant") || m.Content.Type == "" {
			return nil, fmt.Errorf("each message of prompt %s needs the role user or assistant, and content such as tool.Text makes", req.Name)
		}
	}
	encoded, err := marshal(turns)
	if err != nil {
		return nil, fmt.Errorf("prompt %s is not JSON: %w", req.Name, err)
	}
	result := rawjson.Object{{Name: "messages", Value: encoded}}
	if p.Description != "" {
		result = result.With("description", rawjson.Quote(p.Description))
	}
	return &service.Reply{Result: result}, nil
}

// handle completes one of the known names. A nil Completer suggests nothing.
func (complete Completer) handle(ctx context.Context, req *service.Request, known []string) (_ *service.Reply, err error) {
	const most = 100 // as MCP demands
	var params struct {
		Argument struct{ Name, Value string }
		Context  struct{ Arguments map[string]string }
	}
	if json.Unmarshal(req.Args, &params) != nil {
		return nil, service.Errorf(service.CodeInvalidParams, "the name and the value of each argument must be strings")
	}
	var values []string
	if complete != nil {
		if !slices.Contains(known, params.Argument.Name) {
			return nil, service.Unknown("argument", params.Argument.Name, known)
		}
		if values, err = complete(ctx, params.Argument.Name, params.Argument.Value, params.Context.Arguments); err != nil {
			return nil, err
		}
	}
	completion := rawjson.Marshal(struct {
		Values  []string `json:"values"`
		Total   int      `json:"total"`
		HasMore bool     `json:"hasMore"`
	}{append([]string{}, values[:min(len(values), most)]...), len(values), len(values) > most})
	return &service.Reply{Result: rawjson.Object{{Name: "completion", Value: completion}}}, nil
}
