package guardrail

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
)

// Overlay lays one JSON object over a call's arguments, object by object. It
// drops every other spelling of a key that it sets, which a tool might prefer.
func Overlay(args, over json.RawMessage) (json.RawMessage, error) {
	var laid rawjson.Object
	members, err := rawjson.Parse(over)
	if err == nil && !rawjson.IsNull(args) {
		laid, err = rawjson.Parse(args)
	}
	if err != nil {
		return nil, err
	}
	for _, m := range members {
		path := keyPath(m.Name)
		alike := func(given rawjson.Member) bool { return overlap(path, keyPath(given.Name)) > 0 }
		if rawjson.IsObject(m.Value) {
			// Dropping such a key would drop the caller's other values in it.
			if others := laid.Without(m.Name); slices.ContainsFunc(others, alike) {
				return nil, fmt.Errorf("the call has another spelling of %q", m.Name)
			}
			if m.Value, err = Overlay(laid.Get(m.Name), m.Value); err != nil {
				return nil, fmt.Errorf("in %q: %w", m.Name, err)
			}
		}
		laid = append(slices.DeleteFunc(laid, alike), m)
	}
	return laid.JSON(), nil
}

// Declared checks that a schema names each key of a JSON object, at every depth.
func Declared(input schema.Outline, object json.RawMessage) error {
	members, err := rawjson.Parse(object)
	if err != nil {
		return err
	}
	var known []string
	for _, p := range input.Params() {
		known = append(known, p.Name)
	}
	for _, m := range members {
		if !slices.Contains(known, m.Name) {
			return fmt.Errorf("the tool's schema does not declare %q%s", m.Name, names.Hint(m.Name, known))
		}
		if rawjson.IsObject(m.Value) {
			if err := Declared(input.Property(m.Name), m.Value); err != nil {
				return fmt.Errorf("in %q: %w", m.Name, err)
			}
		}
	}
	return nil
}
