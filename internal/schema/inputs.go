package schema

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

const maxInputs = 1024

// Inputs checks arguments before they are stored, on behalf of the service that
// will get them. It caches the schemas of the tools that were used lately, and
// passes any arguments for a schema that only that service understands. The
// zero value is ready.
type Inputs struct {
	mu     sync.Mutex
	byTool map[*service.Tool]*Schema
}

// Validate holds arguments to a tool's input schema.
func (in *Inputs) Validate(t *service.Tool, args json.RawMessage) error {
	return in.compiled(t).ValidateFor(t, args)
}

// ValidateFor is [Schema.Validate] for a tool whose service may turn the check
// off. A nil schema passes anything.
func (s *Schema) ValidateFor(t *service.Tool, args json.RawMessage) error {
	if s == nil || t.Validate != nil && !*t.Validate {
		return nil
	}
	err := s.Validate(args)
	if err != nil && t.Validate != nil {
		return fmt.Errorf("%w (if the API's document is wrong, set validate: false on the service)", err)
	}
	return err
}

// ValidateLoosely is Validate that also passes what services commonly take: a
// number or a boolean written as a string, and null for an optional argument.
func (in *Inputs) ValidateLoosely(t *service.Tool, args json.RawMessage) error {
	err := in.Validate(t, args)
	if err != nil && rawjson.IsObject(args) && in.Validate(t, loosen(NewOutline(t.InputSchema()), args)) == nil {
		return nil
	}
	return err
}

func (in *Inputs) compiled(t *service.Tool) *Schema {
	in.mu.Lock()
	defer in.mu.Unlock()
	s, known := in.byTool[t]
	if !known {
		if in.byTool == nil || len(in.byTool) >= maxInputs {
			in.byTool = map[*service.Tool]*Schema{}
		}
		s, _ = Compile(t.InputSchema())
		in.byTool[t] = s
	}
	return s
}

// FillLoosely is [Outline.Fill] for a service that takes null for an argument left out.
func (s Outline) FillLoosely(value json.RawMessage) json.RawMessage { return s.Fill(loosen(s, value)) }

func loosen(s Outline, value json.RawMessage) json.RawMessage {
	if len(s.Types()) == 0 {
		return value
	}
	switch rawjson.TypeOf(value) {
	case "object":
		members, _ := rawjson.Parse(value)
		var loose rawjson.Object
		for _, m := range members {
			if property := s.Property(m.Name); !rawjson.IsNull(m.Value) || slices.Contains(property.Types(), "null") {
				loose = append(loose, rawjson.Member{Name: m.Name, Value: loosen(property, m.Value)})
			}
		}
		return loose.JSON()
	case "array":
		items, _ := rawjson.Elements(value)
		each := s.Items()
		for i, item := range items {
			items[i] = loosen(each, item)
		}
		return rawjson.Array(items...)
	case "string":
		text, _ := rawjson.Unquote(value)
		if typed, err := s.Value(text); err == nil {
			return typed
		}
	}
	return value
}
