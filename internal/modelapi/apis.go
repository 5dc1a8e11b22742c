package modelapi

import (
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

func readMCP(message rawjson.Object) Call {
	params := unwrap(message, "params")
	return Call{params.Text("name"), params.Get("arguments"), func(r result) rawjson.Object { return r.Result }}
}

func defineChat(d definition) rawjson.Object {
	function := d.fields("parameters")
	if d.strictMode {
		function = function.With("strict", rawjson.Marshal(d.strict))
	}
	return object(text("type", "function"), nested("function", function...))
}

func readChat(message rawjson.Object) Call {
	function := message.Object("function")
	return Call{function.Text("name"), arguments(function.Get("arguments")), func(r result) rawjson.Object {
		return object(text("role", "tool"), text("tool_call_id", message.Text("id")), text("content", r.flagged()))
	}}
}

// defineResponses always states strict, which that API would otherwise assume.
func defineResponses(d definition) rawjson.Object {
	return append(object(text("type", "function")), d.fields("parameters")...).With("strict", rawjson.Marshal(d.strict))
}

func readResponses(message rawjson.Object) Call {
	if message.Get("call_id") == nil {
		return Call{}
	}
	return Call{message.Text("name"), arguments(message.Get("arguments")), func(r result) rawjson.Object {
		output := rawjson.Quote(r.flagged())
		if len(r.images()) > 0 && !r.Failed() {
			output = blocks(r.parts(true), func(p part) rawjson.Object {
				if p.data == "" {
					return object(text("type", "input_text"), text("text", p.text))
				}
				return object(text("type", "input_image"), text("image_url", "data:"+p.mimeType+";base64,"+p.data))
			})
		}
		return object(text("type", "function_call_output"), text("call_id", message.Text("call_id")), raw("output", output))
	}}
}

func defineAnthropic(d definition) rawjson.Object {
	if d.strict {
		return d.fields("input_schema").With("strict", rawjson.Marshal(true))
	}
	return d.fields("input_schema")
}

func readAnthropic(message rawjson.Object) Call {
	if message.Get("input") == nil {
		return Call{}
	}
	return Call{message.Text("name"), message.Get("input"), func(r result) rawjson.Object {
		// The API takes only text in an error.
		content := blocks(r.parts(!r.Failed()), func(p part) rawjson.Object {
			if p.data == "" {
				return object(text("type", "text"), text("text", p.text))
			}
			return object(text("type", "image"), nested("source", text("type", "base64"), text("media_type", p.mimeType), text("data", p.data)))
		})
		return object(text("type", "tool_result"), text("tool_use_id", message.Text("id")), raw("content", content), raw("is_error", rawjson.Marshal(r.Failed())))
	}}
}

func defineGemini(d definition) rawjson.Object { return d.fields("parametersJsonSchema") }

func readGemini(message rawjson.Object) Call { return geminiCall(message, true) }

// readGemini2 is for the models before version 3, which refuse an image in a result.
func readGemini2(message rawjson.Object) Call { return geminiCall(message, false) }

func geminiCall(message rawjson.Object, takesImages bool) Call {
	call := unwrap(message, "functionCall")
	if call.Get("type") != nil {
		return Call{} // another API's call, whose arguments would go unread
	}
	return Call{call.Text("name"), call.Get("args"), func(r result) rawjson.Object {
		outcome, images := text("output", r.prose(takesImages)), r.images()
		var note rawjson.Member
		if r.Failed() {
			outcome.Name = "error"
		} else if value := r.Result.Get("structuredContent"); value != nil {
			if outcome.Value = value; strings.Contains(string(value), `"$ref"`) {
				outcome = text("output", string(value)) // Gemini takes that key for a reference to one of its parts
			}
			if len(images) > 0 && !takesImages {
				note = text("note", "[images left out: they cannot be shown here]")
			}
		}
		response := object(optional("id", call.Text("id")), text("name", call.Text("name")), nested("response", outcome, note))
		if len(images) > 0 && takesImages {
			response = response.With("parts", blocks(images, func(p part) rawjson.Object {
				return object(nested("inlineData", text("mimeType", p.mimeType), text("data", p.data)))
			}))
		}
		return object(nested("functionResponse", response...))
	}}
}

func defineBedrock(d definition) rawjson.Object {
	d.schema = object(raw("json", d.schema)).JSON()
	return object(nested("toolSpec", d.fields("inputSchema")...))
}

func readBedrock(message rawjson.Object) Call {
	use := unwrap(message, "toolUse")
	if use.Get("toolUseId") == nil {
		return Call{}
	}
	return Call{use.Text("name"), use.Get("input"), func(r result) rawjson.Object {
		content := blocks(r.parts(!r.Failed()), func(p part) rawjson.Object {
			if p.data == "" {
				return object(text("text", p.text))
			}
			return object(nested("image", text("format", strings.TrimPrefix(p.mimeType, "image/")), nested("source", text("bytes", p.data))))
		})
		answer := object(text("toolUseId", use.Text("toolUseId")), raw("content", content))
		if r.Failed() { // some models refuse a status, and success is the default
			answer = append(answer, text("status", r.status()))
		}
		return object(nested("toolResult", answer...))
	}}
}

// defineLangChain avoids lists of types, on which langchaingo's Google backend fails.
func defineLangChain(d definition) rawjson.Object {
	d.schema = WithoutTypeLists(d.schema)
	return defineChat(d)
}

// readLangChain reads a call, and answers in the same shape: that of
// langchaingo, of LangChain for Python, or of Chat Completions.
func readLangChain(message rawjson.Object) Call {
	if inner := message.Object("tool_call"); inner != nil {
		call := readChat(inner)
		call.answer = func(r result) rawjson.Object {
			return object(text("type", "tool_response"),
				nested("tool_response", text("tool_call_id", inner.Text("id")), text("name", call.Name), text("content", r.flagged())))
		}
		return call
	}
	if message.Get("args") == nil {
		return readChat(message)
	}
	return Call{message.Text("name"), message.Get("args"), func(r result) rawjson.Object {
		return object(text("type", "tool"), text("tool_call_id", message.Text("id")), text("name", message.Text("name")),
			text("content", r.prose(false)), text("status", r.status()))
	}}
}
