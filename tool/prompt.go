package tool

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A Prompt is the [Option] that adds an MCP prompt about using the tool. The
// gateway publishes it as <tool>__prompt_<name> to those who may call the tool.
type Prompt struct {
	Name, Title, Description string
	Arguments                []PromptArgument
	// Text is the user's message, in which {{name}} stands for an argument.
	Text string
}

// A PromptArgument is a piece of text that the user of a [Prompt] fills in.
type PromptArgument struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Required    bool   `json:"required,omitempty"`
}

func (p Prompt) apply(c *config) {
	p.Arguments = slices.Clone(p.Arguments)
	c.prompts = append(c.prompts, p)
}

func buildPrompts(tool string, prompts []Prompt) ([]service.GoPrompt, error) {
	var built []service.GoPrompt
	for i, p := range prompts {
		if err := service.CheckName(p.Name); err != nil {
			return nil, fmt.Errorf("prompt: %w", err)
		}
		if slices.ContainsFunc(prompts[:i], func(other Prompt) bool { return other.Name == p.Name }) {
			return nil, fmt.Errorf("two prompts are named %s", p.Name)
		}
		t := &template{p, regexp.MustCompile(`{{\s*([\w-]+)\s*}}`)}
		for _, slot := range t.slots.FindAllStringSubmatch(p.Text, -1) {
			if !slices.Contains(t.names(), slot[1]) {
				return nil, fmt.Errorf("prompt %s uses %s, which is not among its Arguments", p.Name, slot[0])
			}
		}
		name := tool + "__prompt_" + p.Name
		def := rawjson.Marshal(struct {
			Name        string           `json:"name"`
			Title       string           `json:"title,omitempty"`
			Description string           `json:"description,omitempty"`
			Arguments   []PromptArgument `json:"arguments,omitempty"`
		}{name, p.Title, p.Description, p.Arguments})
		built = append(built, service.GoPrompt{Item: service.Item{Name: name, Def: def, Tool: tool}, Get: t.render})
	}
	return built, nil
}

type template struct {
	Prompt
	slots *regexp.Regexp
}

func (t *template) names() []string {
	names := make([]string, len(t.Arguments))
	for i, a := range t.Arguments {
		names[i] = a.Name
	}
	return names
}

func (t *template) render(_ context.Context, req *service.Request) (*service.Reply, error) {
	var values map[string]string
	if !rawjson.IsNull(req.Args) && json.Unmarshal(req.Args, &values) != nil {
		return nil, service.Errorf(service.CodeInvalidParams, "the arguments of prompt %s must be strings", req.Name)
	}
	for name := range values {
		if !slices.Contains(t.names(), name) {
			return nil, service.Unknown("argument", name, t.names())
		}
	}
	for _, a := range t.Arguments {
		if _, given := values[a.Name]; a.Required && !given {
			return nil, service.Errorf(service.CodeInvalidParams, "prompt %s needs the argument %s", req.Name, a.Name)
		}
	}
	text := t.slots.ReplaceAllStringFunc(t.Text, func(slot string) string { return values[t.slots.FindStringSubmatch(slot)[1]] })
	result := rawjson.Object{{Name: "messages", Value: fmt.Appendf(nil, `[{"role":"user","content":{"type":"text","text":%s}}]`, rawjson.Quote(text))}}
	if t.Description != "" {
		result = result.With("description", rawjson.Quote(t.Description))
	}
	return &service.Reply{Result: result}, nil
}
