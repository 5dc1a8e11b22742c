package models_test

import (
	"fmt"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/responses"
	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/tools"
	"google.golang.org/genai"

	"github.com/toolfab/toolfab/tool"
)

func TestOpenAIChatCompletions(t *testing.T) {
	for _, f := range []tool.Format{tool.OpenAI, tool.OpenAIStrict} {
		function := definitions[openai.ChatCompletionToolUnionParam](t, f)[0].GetFunction()
		want(t, function.Strict.Value, f == tool.OpenAIStrict)
		said := read[openai.ChatCompletionMessage](t, fmt.Appendf(nil,
			`{"role":"assistant","tool_calls":[{"id":"c1","type":"function","function":{"name":%q,"arguments":%q}}]}`, function.Name, written))
		result := respond[openai.ChatCompletionMessageParamUnion](t, f, said.ToolCalls[0]).OfTool
		want(t, result.ToolCallID, "c1")
		want(t, result.Content.OfString.Value, found)
	}
}

func TestOpenAIResponses(t *testing.T) {
	for _, f := range []tool.Format{tool.OpenAIResponses, tool.OpenAIResponsesStrict} {
		function := definitions[responses.ToolUnionParam](t, f)[0].OfFunction
		want(t, function.Strict.Value, f == tool.OpenAIResponsesStrict)
		answer := func(name, arguments string) *responses.ResponseInputItemFunctionCallOutputParam {
			item := read[responses.ResponseOutputItemUnion](t, fmt.Appendf(nil,
				`{"type":"function_call","id":"i1","call_id":"c1","name":%q,"arguments":%q}`, name, arguments))
			return respond[responses.ResponseInputItemUnionParam](t, f, item.AsFunctionCall()).OfFunctionCallOutput
		}
		want(t, answer(function.Name, written).Output.OfString.Value, found)
		want(t, answer("shop_photo", "{}").Output.OfResponseFunctionCallOutputItemArray[1].OfInputImage.ImageURL.Value, "data:image/png;base64,AQ==")
	}
}

func TestAnthropic(t *testing.T) {
	for _, f := range []tool.Format{tool.Anthropic, tool.AnthropicStrict} {
		definition := definitions[anthropic.ToolParam](t, f)[0]
		want(t, definition.Strict.Value, f == tool.AnthropicStrict)
		answer := func(name, input string) *anthropic.ToolResultBlockParam {
			block := read[anthropic.ContentBlockUnion](t, fmt.Appendf(nil, `{"type":"tool_use","id":"c1","name":%q,"input":%s}`, name, input))
			return respond[anthropic.ContentBlockParamUnion](t, f, block.AsToolUse()).OfToolResult
		}
		want(t, answer(definition.Name, written).Content[0].OfText.Text, found)
		want(t, answer(definition.Name, "{}").IsError.Value, true)
		want(t, answer("shop_photo", "{}").Content[1].OfImage.Source.OfBase64.Data, "AQ==")
	}
}

func TestGemini(t *testing.T) {
	declaration := definitions[*genai.FunctionDeclaration](t, tool.Gemini)[0]
	call := &genai.FunctionCall{ID: "c1", Name: declaration.Name, Args: read[map[string]any](t, []byte(written))}
	result := respond[*genai.Part](t, tool.Gemini, &genai.Part{FunctionCall: call}).FunctionResponse
	want(t, result.ID, "c1")
	want(t, fmt.Sprint(result.Response["output"]), fmt.Sprint(read[any](t, []byte(found))))

	photo := respond[*genai.Part](t, tool.Gemini, &genai.FunctionCall{Name: "shop_photo"}).FunctionResponse
	want(t, string(photo.Parts[0].InlineData.Data), "\x01")
}

func TestLangChainGo(t *testing.T) {
	function := definitions[llms.Tool](t, tool.LangChain)[0].Function
	call := llms.ToolCall{ID: "c1", Type: "function", FunctionCall: &llms.FunctionCall{Name: function.Name, Arguments: written}}
	want(t, respond[llms.ToolCallResponse](t, tool.LangChain, call), llms.ToolCallResponse{ToolCallID: "c1", Name: "shop_find", Content: found})

	var forAgents tools.Tool = manager(t).LangChainTools()[0]
	output, err := forAgents.Call(t.Context(), written)
	want(t, err, nil)
	want(t, output, found)
}
