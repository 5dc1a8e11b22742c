package tool

import (
	"context"
	"encoding/json"
	"fmt"

	"golang.org/x/sync/errgroup"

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
	// Gemini2 is for the models before version 3, which refuse an image in a
	// result. A line of text takes its place.
	Gemini2 Format = "gemini-2"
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
	return v.respond(ctx, c, filters)
}

// maxParallel bounds the calls of one turn that run at once.
const maxParallel = 16

// RespondAll is [Manager.Respond] for all the calls of one model turn. It runs up
// to 16 of them at once, and returns their answers in the order of the calls.
// A call that fails does not stop the others.
//
// Leave out the turn's text: if one of calls is not a tool call of this format,
// none runs. If the context ends, the error comes with the answers so far, and
// nil for each other call.
func (m *Manager) RespondAll(ctx context.Context, f Format, calls []json.RawMessage, filters ...Filter) ([]json.RawMessage, error) {
	v, err := m.view(f)
	if err != nil {
		return nil, err
	}
	read := make([]modelapi.Call, len(calls))
	for i, call := range calls {
		if read[i], err = v.format.Read(call); err != nil {
			return nil, fmt.Errorf("call %d of %d: %w", i+1, len(calls), err)
		}
	}
	answers := make([]json.RawMessage, len(calls))
	var running errgroup.Group
	running.SetLimit(maxParallel)
	for i, c := range read {
		running.Go(func() (err error) {
			answers[i], err = v.respond(ctx, c, filters)
			return err
		})
	}
	return answers, running.Wait()
}

func (v *view) respond(ctx context.Context, c modelapi.Call, filters []Filter) (json.RawMessage, error) {
	for i, t := range v.tools {
		if t.Name == c.Name && offers(filters, v.entries[i]) {
			reply, err := v.entries[i].answer(ctx, v.layers, t, c.Args)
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
func (e *entry) answer(ctx context.Context, layers []Handler, t *modelapi.Tool, written json.RawMessage) (*service.Reply, error) {
	run := e.guarded
	args, err := t.Restore(written)
	if err != nil { // middleware sees it as it was written, and may repair it
		args, run = written, func(ctx context.Context, req *service.Request, ask service.Ask) (_ *service.Reply, err error) {
			restored := *req
			if restored.Args, err = t.Restore(req.Args); err != nil {
				return badArguments(t.Name, err), nil
			}
			return e.guarded(ctx, &restored, ask)
		}
	}
	reply, err := e.call(ctx, layers, args, run)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return service.Failure("%v", err), nil
	}
	return reply, nil
}
