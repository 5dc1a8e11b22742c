package guardrail

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// A CallRule is a compiled guardrail on arguments. One that denies reads each
// value in every way that a tool might, so that a respelling hides nothing.
type CallRule struct {
	service.Guardrail
	// Name says where the rule was written.
	Name string

	path     []string
	words    []string
	patterns []*Pattern
}

// CompileCall checks a guardrail and makes it ready for use.
func CompileCall(name string, g service.Guardrail) (*CallRule, error) {
	r := &CallRule{Guardrail: g, Name: name, path: keyPath(g.Field)}
	switch {
	case slices.Contains(r.path, "") || isJSONPath(g.Field):
		return nil, fmt.Errorf("the field %q is neither * nor a dotted path such as options.mode", g.Field)
	case len(g.Match) == 0:
		return nil, errors.New("a guardrail needs something to match")
	}
	for _, match := range g.Match {
		switch {
		case g.Type == "regex":
			p, err := compilePattern(match)
			if err != nil {
				return nil, err
			}
			r.patterns = append(r.patterns, p)
		case g.Type != "contains" && g.Type != "equals":
			return nil, fmt.Errorf("the type %q is not one of contains, equals, regex", g.Type)
		case g.Allow || g.Type == "contains":
			r.words = append(r.words, strings.ToLower(match))
		default:
			word := strings.ToLower(tidy(match, ""))
			r.words = append(r.words, word, rawjson.PlainNumber(word))
			if g.Field != "*" {
				r.words = append(r.words, booleans(word)...)
			}
			r.words = slices.Compact(r.words)
		}
		if tidied := tidy(match, ""); g.Type == "contains" && !g.Allow && tidied != match && strings.TrimSpace(match) == match && tidied != "" {
			r.words = append(r.words, strings.ToLower(tidied))
		}
	}
	return r, nil
}

// isJSONPath tells $.a, a[0] and a["b"] from the names of arguments, such as $filter and page[size].
func isJSONPath(field string) bool {
	for _, inside := range strings.Split(field, "[")[1:] {
		if strings.IndexAny(inside, `0123456789*?-:'"`) == 0 {
			return true
		}
	}
	return field == "$" || strings.HasPrefix(field, "$.") || strings.HasPrefix(field, "$[")
}

// Reason is what a rejected caller is told.
func (r *CallRule) Reason() string {
	which := "an argument"
	if r.Field != "*" {
		which = fmt.Sprintf("the argument %q", r.Field)
	}
	return cmp.Or(r.Message, fmt.Sprintf("A guardrail rejected %s. %s", which, cmp.Or(r.Description, "Use another value.")))
}

// DefaultReason is Reason for a call that broke the rule by leaving the field out.
func (r *CallRule) DefaultReason() string {
	return fmt.Sprintf("%s (The call leaves %q to its default: give it a value.)", r.Reason(), r.Field)
}

// A reading is one way to read a value, ready for every type of rule.
type reading struct {
	scannedText
	lower string
}

func newReading(text string) reading { return reading{newScannedText(text), strings.ToLower(text)} }

func (r *CallRule) matches(t reading) bool {
	switch r.Type {
	case "equals":
		return slices.Contains(r.words, t.lower)
	case "contains":
		return slices.ContainsFunc(r.words, func(word string) bool { return strings.Contains(t.lower, word) })
	}
	return slices.ContainsFunc(r.patterns, func(p *Pattern) bool { return p.Match(t.scannedText) })
}

// permits reports whether every line of a value matches as it is written. No
// other reading counts, since the tool may not read it so.
func (r *CallRule) permits(value string) bool {
	lines := 0
	for line := range strings.FieldsFuncSeq(value, isBreak) {
		if lines++; !r.matches(newReading(line)) {
			return false
		}
	}
	return lines > 0 || r.matches(newReading(value))
}

// permitsNumber judges a JSON number by its value, however it or the rule spells that.
func (r *CallRule) permitsNumber(text string) bool {
	plain := rawjson.PlainNumber(text)
	return r.permits(plain) || r.Type == "equals" && slices.ContainsFunc(r.words, func(word string) bool { return rawjson.PlainNumber(word) == plain })
}

// Reaches reports whether a tool's input schema has, or may have, the rule's field.
func (r *CallRule) Reaches(schema json.RawMessage) bool {
	root, _ := rawjson.Parse(schema)
	return r.Field == "*" || reaches(root, r.path)
}

func reaches(schema rawjson.Object, path []string) bool {
	if len(path) == 0 {
		return true
	}
	if items := schema.Object("items"); items != nil {
		return reaches(items, path) || reaches(items, path[1:])
	}
	if schema.Get("properties") == nil {
		return !slices.Contains([]string{"string", "number", "integer", "boolean"}, schema.Text("type"))
	}
	for _, m := range schema.Object("properties") {
		key := keyPath(m.Name)
		inner, _ := rawjson.Parse(m.Value)
		if n := overlap(path, key); n > 0 && reaches(inner, path[n:]) {
			return true
		}
	}
	return schema.Object("additionalProperties") != nil || slices.ContainsFunc(
		[]string{"$ref", "allOf", "anyOf", "oneOf", "patternProperties"}, func(key string) bool { return schema.Get(key) != nil })
}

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
