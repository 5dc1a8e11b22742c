package tool

import (
	"context"
	"encoding/json"

	"github.com/toolfab/toolfab/internal/modelapi"
	"github.com/toolfab/toolfab/internal/service"
)

// A Format is the shape in which an API has tool definitions, calls and results.
//
// In every format but MCP, names and schemas are rewritten as far as the API
// demands, and [Manager.Respond] undoes that. In a strict format, a tool that
// strict mode cannot express is described as not strict.
type Format string

// The formats.
const (
	// MCP leaves definitions as they are. A call is {name, arguments}.
	MCP Format = "mcp"
	// OpenAI is the Chat Completions API, which many other providers also serve.
	OpenAI                Format = "openai"
	OpenAIStrict          Format = "openai-strict"
	OpenAIResponses       Format = "openai-responses"
	OpenAIResponsesStrict Format = "openai-responses-strict"
	Anthropic             Format = "anthropic"
	// AnthropicStrict marks tools strict, in order, as far as the API's
	// limits on one request allow.
	AnthropicStrict Format = "anthropic-strict"
	// Gemini gives function declarations with parametersJsonSchema.
	Gemini Format = "gemini"
	// Bedrock is the Converse API.
	Bedrock Format = "bedrock"
	// LangChain has the definitions of Chat Completions, as llms.Tool does.
	// For langchaingo's agents see [Manager.LangChainTools].
	LangChain Format = "langchain"
)

// ListTools describes the tools that pass the filters, for a request to a
// model: one JSON definition for each. It fails only for an unknown format.
func (m *Manager) ListTools(f Format, filters ...Filter) ([]json.RawMessage, error) {
	v, err := m.view(f)
	if err != nil {
		return nil, err
	}
	return v.format.Definitions(v.offered(filters)), nil
}

func (v *view) offered(filters []Filter) (tools []*modelapi.Tool) {
	for i, e := range v.entries {
		if offers(filters, e) {
			tools = append(tools, v.tools[i])
		}
	}
	return tools
}

// Respond runs one tool call that a model made, given as JSON in the format's
// shape, and returns the message or block that answers it. Pass the filters
// that [Manager.ListTools] got, since a model can name a tool it was not shown.
//
// Whatever the model should hear of is in the answer: an unknown tool,
// malformed or wrong arguments, a failure. An error means that call is not a
// tool call of this format, or that the context ended.
func (m *Manager) Respond(ctx context.Context, f Format, call json.RawMessage, filters ...Filter) (json.RawMessage, error) {
	v, err := m.view(f)
	if err != nil {
		return nil, err
	}
	c, err := v.format.Read(call)
	if err != nil {
		return nil, err
	}
	for i, t := range v.tools {
		if t.Name == c.Name && offers(filters, v.entries[i]) {
			reply, err := v.entries[i].answer(ctx, t, c.Args)
			if err != nil {
				return nil, err
			}
			return c.Answer(reply), nil
		}
	}
	var known []string
	for _, t := range v.offered(filters) {
		known = append(known, t.Name)
	}
	return c.Answer(service.Failure("%v", service.Unknown("tool", c.Name, known))), nil
}

// answer runs a model's call. It fails only if the context has ended.
func (e *entry) answer(ctx context.Context, t *modelapi.Tool, written json.RawMessage) (*service.Reply, error) {
	args, err := t.Restore(written)
	if err != nil {
		return service.Failure("invalid arguments for %s: %v", t.Name, err), nil
	}
	reply, err := e.call(ctx, args)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return service.Failure("%v", err), nil
	}
	return reply, nil
}
