package tool

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/modelapi"
)

// A LangChainTool satisfies the interface tools.Tool of langchaingo, whose
// agents pass a tool one string.
type LangChainTool struct {
	manager *Manager
	entry   *entry
	shown   *modelapi.Tool
}

// LangChainTools returns the tools that pass the filters, for a langchaingo agent.
func (m *Manager) LangChainTools(filters ...Filter) []*LangChainTool {
	v, _ := m.view(LangChain) // which is a known format
	var tools []*LangChainTool
	for i, e := range v.entries {
		if offers(filters, e) {
			tools = append(tools, &LangChainTool{m, e, v.tools[i]})
		}
	}
	return tools
}

// Name returns the tool's name.
func (t *LangChainTool) Name() string { return t.shown.Name }

// Description includes the input schema, for which the interface has no place.
func (t *LangChainTool) Description() string {
	return strings.TrimSpace(t.shown.Description() + " The input is a JSON object with this schema: " + string(t.shown.Schema()))
}

// Call runs the tool. The input is a JSON object, or plain text if the tool
// needs only one argument. A failure comes back as text, because an error
// would end the agent's run: only the end of the context is one.
func (t *LangChainTool) Call(ctx context.Context, input string) (string, error) {
	reply, err := t.entry.answer(ctx, t.manager.registry().layers, t.shown, t.arguments(strings.TrimSpace(input)))
	if err != nil {
		return "", err
	}
	return modelapi.Text(reply), nil
}

func (t *LangChainTool) arguments(input string) json.RawMessage {
	if fenced, ok := strings.CutPrefix(input, "```"); ok {
		input = strings.TrimSpace(strings.TrimSuffix(strings.TrimPrefix(fenced, "json"), "```"))
	}
	if input == "" || input[0] == '{' {
		return json.RawMessage(input)
	}
	root, _ := rawjson.Parse(t.shown.Schema())
	properties := root.Object("properties")
	required, _ := rawjson.Elements(root.Get("required"))
	var name string
	switch {
	case len(properties) == 0:
		return nil // agents write "None" or the like for no input
	case len(required) == 1:
		name, _ = rawjson.Unquote(required[0])
	case len(properties) == 1:
		name = properties[0].Name
	default:
		return json.RawMessage(input)
	}
	value := json.RawMessage(input)
	if textual := strings.Contains(string(properties.Object(name).Get("type")), "string"); !json.Valid(value) || (textual && input[0] != '"') {
		value = rawjson.Quote(input)
	}
	return rawjson.Object{{Name: name, Value: value}}.JSON()
}
