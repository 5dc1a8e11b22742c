package tool

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A Result is what a tool returned. A function returns one itself only to mix
// kinds of content.
type Result struct {
	Content []Content `json:"content"`
	// Structured is any JSON value, or nil if the tool returned only content.
	Structured json.RawMessage `json:"structuredContent,omitempty"`
	// IsError marks a tool error, which Content explains to the model.
	IsError bool `json:"isError,omitempty"`
}

// Text joins the result's text with newlines. A structured value from a Go
// function is there too, as JSON.
func (r *Result) Text() string {
	var texts []string
	for _, c := range r.Content {
		if c.Type == "text" {
			texts = append(texts, c.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// Content is one MCP content block. See [Text], [Image] and [Audio].
type Content struct {
	// Type is text, image, audio, resource_link or resource.
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	Data     []byte `json:"data,omitempty"`
	MIMEType string `json:"mimeType,omitempty"`
	// URI and Name belong to a resource_link, and Resource to a resource.
	URI      string          `json:"uri,omitempty"`
	Name     string          `json:"name,omitempty"`
	Resource json.RawMessage `json:"resource,omitempty"`
}

// Text makes a block of text.
func Text(text string) Content { return Content{Type: "text", Text: text} }

// Image makes an image of a media type such as image/png.
func Image(data []byte, mimeType string) Content {
	return Content{Type: "image", Data: data, MIMEType: mimeType}
}

// Audio makes a sound of a media type such as audio/wav.
func Audio(data []byte, mimeType string) Content {
	return Content{Type: "audio", Data: data, MIMEType: mimeType}
}

// A ProtocolError fails a request with a JSON-RPC error. Unlike a tool error
// it is meant for the calling program, and a model may never see it.
type ProtocolError struct {
	Code    int
	Message string
	// Data is optional JSON.
	Data json.RawMessage
}

// Error returns the message.
func (e *ProtocolError) Error() string { return e.Message }

func onlyContent(out reflect.Type) bool {
	return out == reflect.TypeFor[string]() || out == reflect.TypeFor[Content]() || out == reflect.TypeFor[[]Content]()
}

// protocolFailure returns the error that fails a whole request, or nil if err is no such error.
func protocolFailure(ctx context.Context, err error) error {
	if rpc, ok := errors.AsType[*ProtocolError](err); ok {
		failed := &service.Error{Code: rpc.Code, Message: rpc.Message}
		if json.Valid(rpc.Data) {
			failed.Data = rpc.Data
		}
		return failed
	}
	if ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))) {
		return context.Cause(ctx)
	}
	return nil
}

func failure(ctx context.Context, err error) (*service.Reply, error) {
	if failed := protocolFailure(ctx, err); failed != nil {
		return nil, failed
	}
	if errors.Is(err, service.ErrUnanswered) {
		return nil, service.Errorf(service.CodeOutcomeUnknown, "%v", err)
	}
	return service.Failure("%s", err.Error()), nil
}

// encode turns what a function returned into a reply.
func encode(name string, out any) *service.Reply {
	v := reflect.ValueOf(out)
	if v.Kind() == reflect.Pointer && v.IsNil() {
		return service.Failure("%s returned neither a value nor an error", name)
	}
	switch out := out.(type) {
	case string:
		return service.Text(out)
	case Content:
		return encodeResult(name, Result{Content: []Content{out}})
	case []Content:
		return encodeResult(name, Result{Content: out})
	case Result:
		return encodeResult(name, out)
	case *Result:
		return encodeResult(name, *out)
	case json.Marshaler:
	default:
		// The schema promises a list or an object, so nil must not be null.
		if v.Kind() == reflect.Slice && v.IsNil() {
			return encode(name, reflect.MakeSlice(v.Type(), 0, 0).Interface())
		}
		if v.Kind() == reflect.Map && v.IsNil() {
			return service.Structured(json.RawMessage("{}"))
		}
	}
	value, err := marshal(out)
	if err != nil {
		return service.Failure("the result of %s is not JSON: %v", name, err)
	}
	return service.Structured(value)
}

// A block is content as it is sent.
type block struct {
	Content
	// MCP requires these even when they are empty.
	Text *string `json:"text,omitempty"`
	Data []byte  `json:"data,omitzero"`
}

func blockOf(c Content) block {
	b := block{Content: c}
	switch c.Type {
	case "text":
		b.Text = &c.Text
	case "image", "audio":
		b.Data = c.Data
		if c.Data == nil {
			b.Data = []byte{}
		}
	}
	return b
}

func encodeResult(name string, r Result) *service.Reply {
	if len(r.Content) == 0 && r.Structured != nil {
		r.Content = []Content{Text(string(r.Structured))}
	}
	blocks := make([]block, len(r.Content))
	for i, c := range r.Content {
		if c.Type == "" {
			return service.Failure("the result of %s has content with no Type: make it with tool.Text, Image or Audio", name)
		}
		blocks[i] = blockOf(c)
	}
	encoded, err := marshal(struct {
		Content []block `json:"content"`
		Result
	}{blocks, r})
	if err != nil {
		return service.Failure("the result of %s is not JSON: %v", name, err)
	}
	result, _ := rawjson.Parse(encoded) // marshal made it valid
	return &service.Reply{Result: result}
}

func marshal(v any) (json.RawMessage, error) {
	// Only an addressable value has its pointer's Marshal methods called.
	if value := reflect.ValueOf(v); value.IsValid() && value.Kind() != reflect.Pointer {
		pointer := reflect.New(value.Type())
		pointer.Elem().Set(value)
		v = pointer.Interface()
	}
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	encoded := bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
	if !utf8.Valid(encoded) { // encoding/json repairs strings, but not raw JSON
		encoded = bytes.ToValidUTF8(encoded, []byte("\uFFFD"))
	}
	return encoded, err
}
