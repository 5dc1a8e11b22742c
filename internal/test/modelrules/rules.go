// Package modelrules checks tool definitions against what each model API is
// documented or reported to refuse. It is for tests and benchmarks, and shares
// no code with the conversion that it checks.
package modelrules

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// A Schema is a decoded JSON object.
type Schema = map[string]any

// A Definition is a tool definition out of its API's wrapping.
type Definition struct {
	Name   string
	Schema Schema
	Strict bool
}

// Read unwraps one definition, and refuses one that has the wrong shape.
func Read(format string, raw json.RawMessage) (Definition, error) {
	var outer Schema
	if err := json.Unmarshal(raw, &outer); err != nil {
		return Definition{}, err
	}
	fields, key, wrapped := outer, "parameters", true
	switch strings.TrimSuffix(format, "-strict") {
	case "mcp":
		key = "inputSchema"
	case "openai", "langchain":
		fields, wrapped = child(outer, "function"), outer["type"] == "function"
	case "openai-responses":
		wrapped = outer["type"] == "function" && outer["strict"] != nil
	case "anthropic":
		key = "input_schema"
	case "gemini", "gemini-2":
		key = "parametersJsonSchema"
	case "bedrock":
		fields, key = child(outer, "toolSpec"), "json"
	}
	d := Definition{Schema: child(fields, key), Strict: fields["strict"] == true}
	if format == "bedrock" {
		d.Schema = child(child(fields, "inputSchema"), key)
	}
	d.Name, _ = fields["name"].(string)
	if !wrapped || d.Name == "" || d.Schema["type"] != "object" || (format != "mcp" && fields["description"] == "") {
		return d, fmt.Errorf("not a definition in the %s format: %.200s", format, raw)
	}
	return d, nil
}

// Check returns every breach of the rules in the definitions of one request,
// and how many of them are strict. It leaves out limits on the number of tools.
func Check(format string, definitions []json.RawMessage) (strict int, err error) {
	names, arguments := regexp.MustCompile(`^[\w-]{1,64}$`), regexp.MustCompile(`^[\w.-]{1,64}$`)
	if strings.HasPrefix(format, "gemini") {
		names, arguments = regexp.MustCompile(`^[A-Za-z_][\w-]{0,63}$`), regexp.MustCompile(`^[A-Za-z_]\w{0,63}$`)
	}
	var errs []error
	var optional, unions int
	seen := map[string]bool{}
	for _, raw := range definitions {
		d, err := Read(format, raw)
		errs = append(errs, err)
		if err != nil || format == "mcp" {
			continue
		}
		c := &checker{format: format, root: d.Schema}
		c.require(names.MatchString(d.Name) && !seen[d.Name], "the name is illegal or repeated")
		seen[d.Name] = true
		c.portable(arguments)
		if d.Strict {
			c.strict()
			strict, optional, unions = strict+1, optional+c.optional, unions+c.unions
		}
		for _, breach := range c.breaches {
			errs = append(errs, fmt.Errorf("%s: %s: %s", format, d.Name, breach))
		}
	}
	if format == "anthropic-strict" && (strict > 20 || optional > 24 || unions > 16) {
		errs = append(errs, fmt.Errorf("%s: %d strict tools, %d optional parameters and %d unions in one request", format, strict, optional, unions))
	}
	return strict, errors.Join(errs...)
}

type checker struct {
	format   string
	root     Schema
	breaches []string

	properties, optional, unions, choices int
}

func (c *checker) require(ok bool, format string, args ...any) {
	if !ok {
		c.breaches = append(c.breaches, fmt.Sprintf(format, args...))
	}
}

func (c *checker) portable(arguments *regexp.Regexp) {
	c.require(child(c.root, "properties") != nil, "the root has no properties")
	for _, keyword := range []string{"anyOf", "oneOf", "allOf", "enum", "not", "$ref"} {
		c.require(c.root[keyword] == nil, "the root has %s", keyword)
	}
	for name := range child(c.root, "properties") {
		c.require(arguments.MatchString(name), "the argument name %q is illegal", name)
	}
	for _, name := range elements(c.root, "required") {
		c.require(child(c.root, "properties")[fmt.Sprint(name)] != nil, "%v is required but not declared", name)
	}
	walk(c.root, 0, func(s Schema, _ int) {
		c.require(!strings.Contains(fmt.Sprint(s["type"]), "array") || child(s, "items") != nil, "an array has no items")
		c.require(s["$ref"] == nil || c.target(s) != nil, "the reference %v leads nowhere", s["$ref"])
		c.require(c.format != "langchain" || elements(s, "type") == nil, "a type is a list")
	})
}

func (c *checker) target(s Schema) Schema {
	return child(child(c.root, "$defs"), strings.TrimPrefix(fmt.Sprint(s["$ref"]), "#/$defs/"))
}

// walk visits a schema and all those in it, each with its depth of nesting.
func walk(s Schema, depth int, visit func(Schema, int)) {
	if s == nil {
		return
	}
	if s["type"] == "object" || s["type"] == "array" {
		depth++
	}
	visit(s, depth)
	for _, keyword := range []string{"items", "additionalProperties", "not", "if", "then", "else"} {
		walk(child(s, keyword), depth, visit)
	}
	for name := range child(s, "properties") {
		walk(child(child(s, "properties"), name), depth, visit)
	}
	for name := range child(s, "$defs") {
		walk(child(child(s, "$defs"), name), 0, visit)
	}
	for _, keyword := range []string{"anyOf", "oneOf", "allOf", "prefixItems"} {
		for _, branch := range elements(s, keyword) {
			inner, _ := branch.(Schema)
			walk(inner, depth, visit)
		}
	}
}

func child(s Schema, key string) Schema {
	inner, _ := s[key].(Schema)
	return inner
}

func elements(s Schema, key string) []any {
	list, _ := s[key].([]any)
	return list
}
