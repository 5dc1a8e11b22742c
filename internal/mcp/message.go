package mcp

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A Message is a JSON-RPC request, notification or response.
type Message struct {
	// ID is nil in a notification, and in an error about an unreadable request.
	ID json.RawMessage
	// Method is empty in a response.
	Method string
	// Body is the params, or the result of a response with no Error.
	Body  rawjson.Object
	Error *service.Error
}

// IsRequest reports whether the message expects a response.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// Parse reads one message, which aliases data. With an error it still returns
// the message's ID, if that could be read.
func Parse(data []byte) (Message, *service.Error) {
	envelope, body, err := rawjson.ParseInto(data, "params", "result")
	if err != nil {
		if errors.Is(err, rawjson.ErrNotObject) || json.Valid(data) {
			return Message{}, invalid(err.Error())
		}
		return Message{}, service.Errorf(service.CodeParse, "invalid JSON: %v", err)
	}
	m := Message{ID: envelope.Get("id"), Method: envelope.Text("method"), Body: body}
	if m.ID != nil && !validID(m.ID) {
		m.ID = nil
		if envelope.Get("error") == nil {
			return m, invalid("id must be a string or an integer")
		}
	}
	switch failure := envelope.Get("error"); {
	case envelope.Text("jsonrpc") != "2.0":
		return m, invalid(`jsonrpc must be "2.0"`)
	case m.Method != "" && envelope.Get("result") != nil:
		return m, invalid("a request cannot have a result")
	case m.Method != "" && body == nil && !rawjson.IsNull(envelope.Get("params")):
		return m, service.Errorf(service.CodeInvalidParams, "params must be an object")
	case m.Method != "":
	case !rawjson.IsNull(failure):
		if json.Unmarshal(failure, &m.Error) != nil {
			m.Error = service.Errorf(service.CodeInternal, "%s", failure)
		}
	case m.ID == nil || envelope.Get("result") == nil:
		return m, invalid("it has no method, result or error")
	}
	return m, nil
}

func invalid(why string) *service.Error {
	return service.Errorf(service.CodeInvalidRequest, "invalid JSON-RPC message: %s", why)
}

func validID(id json.RawMessage) bool {
	return id[0] == '"' || len(bytes.Trim(id, "-0123456789")) == 0
}

// Append appends the encoded message, on one line, to dst.
func (m *Message) Append(dst []byte) []byte {
	start := len(dst)
	dst = m.appendHead(dst)
	if m.Error == nil {
		dst = m.Body.Append(dst)
	}
	dst = append(dst, '}')
	flatten(dst[start:])
	return dst
}

// Encode returns the encoded message, with room to append a line ending.
func (m *Message) Encode() []byte {
	const envelope = 64
	return m.Append(make([]byte, 0, m.Body.Size()+len(m.ID)+len(m.Method)+envelope))
}

// Pieces returns the encoded message as slices to write in turn. Large values
// are not copied, and may span lines.
func (m *Message) Pieces() (pieces [][]byte, size int) {
	const large = 32 << 10
	if m.Error != nil || m.Body.Size() < large {
		whole := m.Encode()
		return [][]byte{whole}, len(whole)
	}
	small := append(m.appendHead(nil), '{')
	for i, member := range m.Body {
		if i > 0 {
			small = append(small, ',')
		}
		small = append(rawjson.AppendQuote(small, member.Name), ':')
		if len(member.Value) < large {
			small = append(small, member.Value...)
			continue
		}
		size += len(small) + len(member.Value)
		pieces, small = append(pieces, small, member.Value), nil
	}
	small = append(small, "}}"...)
	return append(pieces, small), size + len(small)
}

func (m *Message) appendHead(dst []byte) []byte {
	dst = append(dst, `{"jsonrpc":"2.0"`...)
	if m.ID != nil {
		dst = append(append(dst, `,"id":`...), m.ID...)
	} else if m.Method == "" {
		dst = append(dst, `,"id":null`...)
	}
	switch {
	case m.Error != nil:
		return append(append(dst, `,"error":`...), rawjson.Marshal(m.Error)...)
	case m.Method == "":
		return append(dst, `,"result":`...)
	}
	return append(rawjson.AppendQuote(append(dst, `,"method":`...), m.Method), `,"params":`...)
}

// flatten turns line endings, which in valid JSON are only padding, into spaces.
func flatten(text []byte) {
	for _, ending := range []byte("\n\r") {
		for rest := text; ; {
			i := bytes.IndexByte(rest, ending)
			if i < 0 {
				break
			}
			rest[i], rest = ' ', rest[i+1:]
		}
	}
}

// Respond makes the response to a request from a result or an error.
func Respond(id json.RawMessage, result rawjson.Object, err error) Message {
	if err != nil {
		return Message{ID: id, Error: service.AsError(err)}
	}
	return Message{ID: id, Body: result}
}
