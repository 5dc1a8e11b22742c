package guardrail

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
)

// Defaults are the values that a tool uses for the arguments that a call leaves
// out. A nil *Defaults has none.
type Defaults struct {
	input schema.Outline
	// paths are those of the arguments that have a default, or may hold one.
	paths [][]string
}

// DefaultsOf reads a tool's input schema.
func DefaultsOf(input json.RawMessage) *Defaults {
	if !bytes.Contains(input, []byte(`"default"`)) {
		return nil
	}
	d := &Defaults{input: schema.NewOutline(input)}
	for _, p := range d.input.Params() {
		if p.MayHaveDefault() {
			d.paths = append(d.paths, keyPath(p.Name))
		}
	}
	return d
}

// Judge returns the first rule that a default breaks, of those that the call
// would get. A rule for * is about what the caller sends, and judges none.
func (d *Defaults) Judge(rules []*CallRule, args json.RawMessage) (*CallRule, error) {
	if d == nil {
		return nil, nil
	}
	var concerned []*CallRule
	for _, r := range rules {
		if r.Field != "*" && slices.ContainsFunc(d.paths, func(path []string) bool { return overlap(r.path, path) > 0 }) {
			concerned = append(concerned, r)
		}
	}
	if concerned == nil {
		return nil, nil
	}
	if args = bytes.TrimSpace(args); rawjson.IsNull(args) {
		args = json.RawMessage("{}")
	}
	return Judge(concerned, d.input.Defaults(args))
}
