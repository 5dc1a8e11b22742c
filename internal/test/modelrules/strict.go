package modelrules

import (
	"fmt"
	"slices"
	"strings"
)

const (
	commonKeywords    = "type description title properties required additionalProperties items enum const anyOf $ref $defs format minItems "
	openAIKeywords    = commonKeywords + "pattern minimum maximum exclusiveMinimum exclusiveMaximum multipleOf maxItems"
	anthropicKeywords = commonKeywords + "default"
	commonFormats     = "date time date-time duration email hostname ipv4 ipv6 uuid"
)

func (c *checker) strict() {
	anthropic := c.format == "anthropic-strict"
	c.require(strings.HasSuffix(c.format, "-strict"), "it is strict in a format that is not")
	keywords, formats := strings.Fields(openAIKeywords), strings.Fields(commonFormats)
	if anthropic {
		keywords, formats = strings.Fields(anthropicKeywords), append(formats, "uri")
	}
	walk(c.root, 0, func(s Schema, depth int) {
		for keyword := range s {
			c.require(slices.Contains(keywords, keyword), "strict mode lacks %s", keyword)
		}
		c.require(s["format"] == nil || slices.Contains(formats, fmt.Sprint(s["format"])), "strict mode lacks the format %v", s["format"])
		c.require(s["type"] != nil || s["anyOf"] != nil || s["$ref"] != nil, "a schema has no type")
		c.require(s["$ref"] == nil || len(s) == 1, "something stands beside a reference")
		c.require(s["type"] != "object" || s["additionalProperties"] == false, "an object is open")
		c.count(s)
		if anthropic {
			c.anthropic(s)
		} else {
			c.require(depth <= 10, "it is nested deeper than 10")
		}
	})
	if !anthropic {
		c.require(c.optional == 0, "a property is not required")
		c.require(c.properties <= 5000 && c.choices <= 1000, "it has %d properties and %d enum values", c.properties, c.choices)
	}
}

func (c *checker) count(s Schema) {
	for name := range child(s, "properties") {
		if c.properties++; !slices.Contains(elements(s, "required"), any(name)) {
			c.optional++
		}
	}
	if s["anyOf"] != nil || elements(s, "type") != nil {
		c.unions++
	}
	c.choices += len(elements(s, "enum"))
}

func (c *checker) anthropic(s Schema) {
	c.require(s["anyOf"] == nil || (s["type"] == nil && s["properties"] == nil), "anyOf stands beside type or properties")
	c.require(s["minItems"] == nil || s["minItems"] == 0.0 || s["minItems"] == 1.0, "minItems is %v", s["minItems"])
	c.require(s["$ref"] == nil || !c.reaches(c.target(s), s["$ref"], map[any]bool{}), "%v is recursive", s["$ref"])
	for _, value := range elements(s, "enum") {
		switch value.(type) {
		case Schema, []any:
			c.require(false, "an enum value is not a scalar")
		}
	}
}

func (c *checker) reaches(from Schema, ref any, seen map[any]bool) (found bool) {
	walk(from, 0, func(s Schema, _ int) {
		if next := s["$ref"]; next != nil && !seen[next] {
			seen[next] = true
			found = found || next == ref || c.reaches(c.target(s), ref, seen)
		}
	})
	return found
}
