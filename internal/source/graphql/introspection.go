package graphql

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// introspectionQuery asks for nothing newer than 2018, which any server answers.
const introspectionQuery = `query IntrospectionQuery {
 __schema {
  queryType { name } mutationType { name } subscriptionType { name }
  directives { name locations args { ...Input } }
  types {
   kind name description
   fields(includeDeprecated: true) { name description isDeprecated args { ...Input } type { ...Type } }
   inputFields { ...Input } interfaces { name } possibleTypes { name }
   enumValues(includeDeprecated: true) { name }
  }
 }
}
fragment Input on __InputValue { name description defaultValue type { ...Type } }
fragment Type on __Type { kind name ofType { kind name ofType { kind name ofType { kind name ofType { kind name
 ofType { kind name ofType { kind name ofType { kind name } } } } } } } }`

// withDeprecatedInputs also asks for the arguments and input fields that a
// newer server would leave out. An older server refuses it.
func withDeprecatedInputs(query string) string {
	return strings.NewReplacer("args {", "args(includeDeprecated: true) {", "inputFields {", "inputFields(includeDeprecated: true) {").Replace(query)
}

// An introspection is the answer to that query, with or without its envelope.
type introspection struct {
	Data   *introspection
	Schema *struct {
		QueryType, MutationType, SubscriptionType *described
		Types, Directives                         []described
	} `json:"__schema"`
}

// A described is a type, a field, an argument or a directive.
type described struct {
	Kind, Name, Description, DefaultValue string
	IsDeprecated, IsOneOf                 bool
	Type, OfType                          *described
	Locations                             []string

	Fields, InputFields, Args, Interfaces, PossibleTypes, EnumValues []described
}

// introspectionToSDL lets one parser and one validator serve both forms.
func introspectionToSDL(text []byte) ([]byte, error) {
	var answer introspection
	if err := json.Unmarshal(text, &answer); err != nil {
		return nil, err
	}
	schema := cmp.Or(answer.Data, &answer).Schema
	if schema == nil {
		return nil, errors.New("as JSON it must be the result of an introspection query, with __schema")
	}
	var sdl bytes.Buffer
	sdl.WriteString("schema {")
	for i, root := range []*described{schema.QueryType, schema.MutationType, schema.SubscriptionType} {
		if root != nil {
			fmt.Fprintf(&sdl, " %s: %s", []string{"query", "mutation", "subscription"}[i], root.Name)
		}
	}
	sdl.WriteString(" }\n")
	for _, d := range schema.Directives {
		if !slices.Contains([]string{"skip", "include", "deprecated", "specifiedBy", "oneOf", "defer"}, d.Name) {
			fmt.Fprintf(&sdl, "directive @%s%s on %s\n", d.Name, join("(", d.Args, " ", ")"), strings.Join(d.Locations, " | "))
		}
	}
	for _, t := range schema.Types {
		if !builtIn(t.Name) {
			fmt.Fprintln(&sdl, t.definition())
		}
	}
	return sdl.Bytes(), nil
}

func (d described) definition() string {
	keyword := cmp.Or(map[string]string{"OBJECT": "type", "INPUT_OBJECT": "input"}[d.Kind], strings.ToLower(d.Kind))
	text := d.about() + keyword + " " + d.Name + join(" implements ", d.Interfaces, " & ", "")
	if d.Kind == "UNION" {
		return text + join(" = ", d.PossibleTypes, " | ", "")
	} else if d.IsOneOf {
		text += " @oneOf"
	}
	return text + join(" {\n", slices.Concat(d.Fields, d.InputFields, d.EnumValues), "\n", "\n}")
}

func (d described) about() string {
	if d.Description == "" {
		return ""
	}
	return string(rawjson.Quote(d.Description)) + " "
}

// member writes a field or an argument, or just a name if it has no type.
func (d described) member() string {
	if d.Type == nil {
		return d.Name
	}
	text := d.about() + d.Name + join("(", d.Args, " ", ")") + ": " + d.Type.reference()
	if d.DefaultValue != "" {
		text += " = " + d.DefaultValue
	}
	if d.IsDeprecated {
		text += " @deprecated"
	}
	return text
}

func (d *described) reference() string {
	switch {
	case d.OfType == nil:
		return d.Name
	case d.Kind == "LIST":
		return "[" + d.OfType.reference() + "]"
	}
	return d.OfType.reference() + "!"
}

// join writes members between two marks, or nothing if there are none.
func join(before string, members []described, between, after string) string {
	if len(members) == 0 {
		return ""
	}
	texts := make([]string, len(members))
	for i, m := range members {
		texts[i] = m.member()
	}
	return before + strings.Join(texts, between) + after
}
