package webapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"math/big"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// BadArguments is the reply to arguments that cannot be sent.
func BadArguments(err error) *service.Reply {
	return service.Refuse(service.BadArguments, "invalid arguments: %v", err)
}

// An input checks the arguments of one tool.
type input struct {
	schema *schema.Schema // nil if the validator refuses it: the API then judges alone
	root   shape
}

// A shape is the part of a schema that says where integers are.
type shape struct {
	Type       json.RawMessage   `json:"type"`
	Ref        string            `json:"$ref"`
	Properties map[string]*shape `json:"properties"`
	Items      *shape            `json:"items"`
	AllOf      []*shape          `json:"allOf"`
	AnyOf      []*shape          `json:"anyOf"`
	Defs       map[string]*shape `json:"$defs"`
}

func compileInput(t *service.Tool, log *slog.Logger) *input {
	in := &input{}
	var err error
	if in.schema, err = schema.Compile(t.InputSchema()); err != nil {
		log.Warn("the schema cannot be checked, so only the API judges this tool's arguments", "tool", t.Name, "error", err)
	}
	_ = json.Unmarshal(t.InputSchema(), &in.root) // a schema that is true or false has no shape
	return in
}

func (in *input) accept(raw json.RawMessage, nullIsAbsent []string) (rawjson.Object, error) {
	if rawjson.IsNull(raw) {
		raw = json.RawMessage("{}")
	}
	args, err := rawjson.Parse(in.integers(bytes.TrimSpace(raw), []*shape{&in.root}))
	if err != nil {
		return nil, errors.New("they must be a JSON object, with each name once")
	}
	args = slices.DeleteFunc(args, func(m rawjson.Member) bool { return rawjson.IsNull(m.Value) && slices.Contains(nullIsAbsent, m.Name) })
	if in.schema != nil {
		err = in.schema.Validate(args.JSON())
	}
	return args, err
}

// integers writes plain digits wherever only an integer may stand. A host
// written in JavaScript can send a large one only as a string, and others send
// 5.0 or 1e6, which many APIs refuse.
func (in *input) integers(value json.RawMessage, shapes []*shape) json.RawMessage {
	if shapes = in.expand(shapes); len(shapes) == 0 {
		return value
	}
	below := func(child func(*shape) *shape) (children []*shape) {
		for _, s := range shapes {
			children = append(children, child(s))
		}
		return children
	}
	switch value[0] {
	case '{':
		members, err := rawjson.Parse(value)
		if err != nil {
			return value
		}
		for i, m := range members {
			members[i].Value = in.integers(m.Value, below(func(s *shape) *shape { return s.Properties[m.Name] }))
		}
		return members.JSON()
	case '[':
		items, _ := rawjson.Elements(value)
		for i, item := range items {
			items[i] = in.integers(item, below(func(s *shape) *shape { return s.Items }))
		}
		return rawjson.Array(items...)
	}
	allows := func(kind string) bool {
		return slices.ContainsFunc(shapes, func(s *shape) bool { return bytes.Contains(s.Type, []byte(kind)) })
	}
	if !allows("integer") || value[0] == '"' && allows("string") {
		return value
	}
	return digits(value)
}

// expand adds the schemas that apply to the same value.
func (in *input) expand(pending []*shape) (all []*shape) {
	for i := 0; i < len(pending); i++ {
		if s := pending[i]; s != nil && !slices.Contains(all, s) {
			all = append(all, s)
			pending = append(append(append(pending, s.AllOf...), s.AnyOf...), in.root.Defs[strings.TrimPrefix(s.Ref, "#/$defs/")])
		}
	}
	return all
}

// digits respells a whole number, and returns any other value as it is.
func digits(value json.RawMessage) json.RawMessage {
	const longest = 64
	text, quoted := rawjson.Unquote(value)
	if !quoted {
		text = string(value)
	}
	_, exponent, _ := strings.Cut(strings.ToLower(text), "e")
	if len(text) > longest || len(exponent) > len("+99") || quoted && strings.Trim(text, "-0123456789") != "" || !json.Valid([]byte(text)) {
		return value
	}
	if n, ok := new(big.Rat).SetString(text); ok && n.IsInt() {
		return n.Num().Append(nil, 10)
	}
	return value
}
