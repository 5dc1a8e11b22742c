package tool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// The ways in which a question goes unanswered.
var (
	// ErrDeclined means that the user refused or dismissed the question.
	ErrDeclined = errors.New("the user declined to answer")
	// ErrCannotAsk means that the caller has no way to put it to a user.
	ErrCannotAsk = errors.New("this tool needs to ask the user something, and the client does not support questions (MCP elicitation)")
)

// Ask shows the user a message with a form, and waits for the answer. T is a
// struct of strings, numbers and booleans, tagged as for [Func]. With struct{}
// it asks only for consent. Never ask for a secret: the host sees the answer.
func Ask[T any](ctx context.Context, message string) (T, error) {
	var none T
	form, check, err := formFor(reflect.TypeFor[T]())
	if err != nil {
		return none, fmt.Errorf("tool.Ask: %w", err)
	}
	ask := scopeOf(ctx).ask
	if ask == nil {
		return none, ErrCannotAsk
	}
	params := rawjson.Object{{Name: "message", Value: rawjson.Quote(message)}, {Name: "requestedSchema", Value: form}}
	raw, err := ask(ctx, service.Question{Method: service.Elicit, Params: params.JSON()})
	if errors.Is(err, service.ErrCannotAsk) {
		return none, ErrCannotAsk
	} else if err != nil {
		return none, err
	}
	answer, _ := rawjson.Parse(raw)
	if answer.Text("action") != "accept" {
		return none, ErrDeclined
	}
	value, err := decoder[T](check, true)(declared(answer.Object("content"), form).JSON())
	if err != nil {
		return none, fmt.Errorf("invalid answer: %w", err)
	}
	return value, nil
}

// declared drops what the form did not ask for, which encoding/json would
// match to a field, unchecked, if it differed only in case.
func declared(content rawjson.Object, form json.RawMessage) (fields rawjson.Object) {
	root, _ := rawjson.Parse(form)
	for _, field := range root.Object("properties") {
		if value := content.Get(field.Name); !rawjson.IsNull(value) {
			fields = append(fields, rawjson.Member{Name: field.Name, Value: value})
		}
	}
	return fields
}

func formFor(t reflect.Type) (json.RawMessage, *schema.Schema, error) {
	form, err := schema.For(t, schema.Form)
	if err != nil {
		return nil, nil, err
	}
	root, _ := rawjson.Parse(form)
	if root.Get("properties") == nil {
		return nil, nil, fmt.Errorf("%s is not a struct", t)
	}
	for _, p := range root.Object("properties") {
		field, _ := rawjson.Parse(p.Value)
		choices := field.Object("items").Get("enum") != nil
		if kind := field.Text("type"); kind == "" || kind == "object" || (kind == "array" && !choices) {
			return nil, nil, fmt.Errorf("field %s must be a string, a number, a boolean or a list with an enum tag", p.Name)
		}
	}
	check, err := schema.Compile(form)
	return form, check, err
}
