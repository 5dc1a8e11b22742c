package modelapi

import (
	"encoding/json"
	"regexp/syntax"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A Dialect is the strict mode of one API.
type Dialect int

// The dialects. The zero value is no strict mode.
const (
	OpenAIDialect Dialect = iota + 1
	Anthropic
)

// constrains reports whether a keyword restricts values of a type, in a way
// that a model should know of.
func constrains(keyword, kind string) bool {
	switch keyword {
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf":
		return kind == "number" || kind == "integer"
	case "minLength", "maxLength", "pattern", "format", "contentEncoding", "contentMediaType":
		return kind == "string"
	case "minItems", "maxItems", "uniqueItems":
		return kind == "array"
	case "minProperties", "maxProperties", "dependentRequired":
		return kind == "object"
	}
	return false
}

// accepts reports whether the dialect is known to take a constraint.
func (d Dialect) accepts(k rawjson.Member) bool {
	text, _ := rawjson.Unquote(k.Value)
	switch k.Name {
	case "format":
		known := []string{"date", "time", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
		return slices.Contains(known, text) || (d == Anthropic && text == "uri")
	case "minItems":
		return d == OpenAIDialect || string(k.Value) == "0" || string(k.Value) == "1"
	case "pattern":
		_, err := syntax.Parse(text, syntax.Perl) // refuses lookarounds, as the API does
		return d == OpenAIDialect && err == nil
	case "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "maxItems":
		return d == OpenAIDialect
	}
	return false
}

// Usage counts what the limits of strict mode count.
type Usage struct {
	tools, properties, optional, unions int
	choices, characters                 int
	// longEnum marks an enum of more than 250 values and 15,000 characters.
	longEnum bool
}

// fits reports whether one schema is within the dialect's limits.
func (d Dialect) fits(u Usage) bool {
	if d == Anthropic {
		return u.tools <= 20 && u.optional <= 24 && u.unions <= 16
	}
	return u.properties <= 5000 && u.choices <= 1000 && u.characters <= 120000 && !u.longEnum
}

// Spend adds a schema to the total of a request and reports true, unless that
// would pass a limit on a whole request. Only Anthropic has such limits.
func (d Dialect) Spend(total *Usage, u Usage) bool {
	sum := Usage{tools: total.tools + u.tools, optional: total.optional + u.optional, unions: total.unions + u.unions}
	if !d.fits(sum) {
		return false
	}
	*total = sum
	return true
}

func measure(root rawjson.Object) Usage {
	u := Usage{tools: 1}
	var visit func(json.RawMessage) json.RawMessage
	visit = func(raw json.RawMessage) json.RawMessage {
		s := parse(raw)
		properties := s.Object("properties")
		u.properties += len(properties)
		u.optional += len(properties) - len(required(s))
		for _, named := range append(properties, s.Object("$defs")...) {
			u.characters += len(named.Name)
		}
		if s.Get("anyOf") != nil {
			u.unions++
		}
		values, size := len(choices(s)), len(s.Get("enum"))
		u.choices, u.characters = u.choices+values, u.characters+size
		u.longEnum = u.longEnum || (values > 250 && size > 15000)
		for _, def := range s.Object("$defs") {
			visit(def.Value)
		}
		mapChildren(s, visit)
		return raw
	}
	visit(root.JSON())
	return u
}

// WithoutTypeLists rewrites each list of types in a schema, which some
// libraries cannot read. An optional property simply loses its null.
func WithoutTypeLists(raw json.RawMessage) json.RawMessage {
	if !rawjson.IsObject(raw) {
		return raw
	}
	s := parse(raw)
	if s.Get("properties") != nil {
		properties, needed := s.Object("properties"), set(required(s))
		for i, p := range properties {
			if child := parse(p.Value); len(types(child)) > 1 && !needed[p.Name] {
				properties[i].Value = withTypes(child, slices.DeleteFunc(types(child), func(name string) bool { return name == "null" })).JSON()
			}
		}
		s = s.With("properties", properties.JSON())
	}
	s = mapChildren(s, WithoutTypeLists)
	if names := types(s); len(names) > 1 {
		var branches []json.RawMessage
		for _, name := range names {
			branch := typed(name)
			if name == "array" {
				branch, s = branch.With("items", s.Get("items")), s.Without("items")
			}
			branches = append(branches, branch.JSON())
		}
		if s = s.Without("type"); s.Get("anyOf") == nil {
			s = s.With("anyOf", rawjson.Array(branches...))
		}
	}
	defs := s.Object("$defs")
	for i, def := range defs {
		defs[i].Value = WithoutTypeLists(def.Value)
	}
	return withDefs(s, defs).JSON()
}
