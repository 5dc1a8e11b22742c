package openapi_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	st "github.com/toolfab/toolfab/internal/test/testapp"
)

type members = map[string]any

// A shape is a schema, and a value that it allows.
type shape struct {
	schema members
	value  any
}

// A generator makes a sound document from a seed, and calls that the document allows.
type generator struct {
	*rand.Rand
	version    string
	components []shape
	names      int
}

const generatedComponents = 4

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func componentName(i int) string { return []string{"Item", "a.b-c", "odd/na~me", "item"}[i] }

func (g *generator) reference(i int) members {
	home := "#/components/schemas/"
	if g.version == "2.0" {
		home = "#/definitions/"
	}
	return members{"$ref": home + strings.NewReplacer("~", "~0", "/", "~1").Replace(componentName(i))}
}

func (g *generator) scalar() shape {
	return pick(g,
		shape{members{"type": "string", "minLength": 1}, pick(g, "a b", "é&x=1", "50%+", "null", "a?b#c")},
		shape{members{"type": "string", "enum": []string{"on", "1", "no"}}, "1"},
		shape{members{"type": "string", "pattern": pick(g, "^[a-z]+$", "^(?!x)")}, "abc"},
		shape{members{"type": "integer", "format": "int64", "minimum": -1}, pick(g, 0, -1, int64(9007199254740993))},
		shape{members{"type": "number", "maximum": 10, "default": 2}, 1.5},
		shape{members{"type": "boolean"}, false},
	)
}

func (g *generator) shape(depth int) shape {
	switch kind := g.IntN(8); {
	case depth == 0 || kind == 0:
		return g.scalar()
	case kind == 1 && len(g.components) > 0:
		i := g.IntN(len(g.components))
		return shape{g.reference(i), g.components[i].value}
	case kind == 2:
		item := g.shape(depth - 1)
		return shape{members{"type": "array", "items": item.schema}, []any{item.value}}
	case kind == 3 && g.version != "2.0":
		a, b := g.shape(depth-1), g.shape(depth-1)
		return shape{members{"anyOf": []any{a.schema, b.schema}}, pick(g, a, b).value}
	case kind == 4:
		a, b := g.object(depth-1), g.object(depth-1)
		maps.Copy(a.value.(members), b.value.(members))
		return shape{members{"allOf": []any{a.schema, b.schema}}, a.value}
	case kind == 5:
		inner := g.shape(depth - 1)
		return pick(g,
			shape{members{"allOf": []any{inner.schema}, "description": "Wrapped."}, inner.value},
			shape{members{"type": "object", "additionalProperties": inner.schema}, members{"any key": inner.value}})
	}
	return g.object(depth)
}

// object gives its properties names that no other has, so that any two can be merged.
func (g *generator) object(depth int) shape {
	properties, value, required := members{}, members{}, []string{}
	for range 1 + g.IntN(3) {
		g.names++
		name, property := fmt.Sprint("p", g.names), g.shape(max(depth-1, 0))
		switch g.IntN(6) {
		case 0: // it may lead back here, so the value leaves it out
			properties[name] = g.reference(g.IntN(generatedComponents))
			continue
		case 1: // a caller need not send it, though it is required
			properties[name], required = members{"type": "string", "readOnly": true}, append(required, name)
			continue
		case 2:
			property = shape{map[string]members{
				"2.0": {"type": "string", "x-nullable": true}, "3.0.3": {"type": "string", "nullable": true}, "3.1.0": {"type": []string{"string", "null"}},
			}[g.version], nil}
		case 3:
			required = append(required, name)
		}
		properties[name], value[name] = property.schema, property.value
	}
	s := members{"type": "object", "properties": properties}
	if len(required) > 0 {
		s["required"] = required
	}
	return shape{s, value}
}

// A generatedCall is an operation, and what a call of it should send.
type generatedCall struct {
	id, method, path string
	parameters       []generatedParameter
	body             any
}

type generatedParameter struct {
	name, in string
	value    any
}

// label is a parameter's description, by which its argument is found whatever its name became.
func (p generatedParameter) label() string { return p.in + " " + p.name }

func (g *generator) operation(n int) (generatedCall, members) {
	c := generatedCall{id: fmt.Sprint("op", n), method: pick(g, "get", "post", "put", "patch", "delete"), path: fmt.Sprintf("/r%d/{id}/x", n)}
	var ofPath, own []any
	places := [][2]string{{"query", "id"}, {"query", "page[size]"}, {"query", "page_size"}, {"query", "$top"}, {"query", "p1"}, {"query", "body"}, {"header", "X-Id"}, {"header", "id"}}
	places = append(slices.DeleteFunc(places, func([2]string) bool { return g.IntN(3) > 0 }), [2]string{"path", "id"})
	for _, place := range places {
		s := g.scalar()
		p := generatedParameter{place[1], place[0], s.value}
		written := members{"name": p.name, "in": p.in, "description": p.label(), "required": p.in == "path" || g.IntN(2) == 0}
		if g.version == "2.0" {
			maps.Copy(written, s.schema)
		} else {
			written["schema"] = s.schema
		}
		if c.parameters = append(c.parameters, p); g.IntN(2) == 0 {
			ofPath = append(ofPath, written)
		} else {
			own = append(own, written)
		}
	}
	response := members{"description": "OK"}
	op := members{"operationId": c.id, "responses": members{"200": response}}
	content := func(s shape) members { return members{"application/json": members{"schema": s.schema}} }
	if g.version == "2.0" {
		response["schema"] = g.shape(2).schema
	} else {
		response["content"] = content(g.shape(2))
	}
	if c.method[0] == 'p' {
		body := g.shape(3)
		if c.body = body.value; g.version == "2.0" {
			own = append(own, members{"name": "payload", "in": "body", "required": true, "schema": body.schema})
		} else {
			op["requestBody"] = members{"required": true, "content": content(body)}
		}
	}
	op["parameters"] = append([]any{}, own...)
	return c, members{"parameters": append([]any{}, ofPath...), c.method: op}
}

func generate(seed uint64) (document members, calls []generatedCall) {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	g.version = pick(g, "2.0", "3.0.3", "3.1.0")
	schemas, paths := members{}, members{}
	for i := range generatedComponents {
		g.components = append(g.components, g.shape(2))
		schemas[componentName(i)] = g.components[i].schema
	}
	for n := range 3 {
		c, item := g.operation(n)
		calls, paths[c.path] = append(calls, c), item
	}
	if g.version == "2.0" {
		return members{"swagger": g.version, "consumes": []string{"application/json"}, "paths": paths, "definitions": schemas}, calls
	}
	return members{"openapi": g.version, "paths": paths, "components": members{"schemas": schemas}}, calls
}

// arguments spells a call for a tool, and returns the name of its path argument too.
func (c generatedCall) arguments(input json.RawMessage) (args members, inPath string) {
	args = members{}
	keywords, _ := rawjson.Parse(input)
	properties, whole := keywords.Object("properties"), false
	for _, m := range properties {
		description := properties.Object(m.Name).Text("description")
		i := slices.IndexFunc(c.parameters, func(p generatedParameter) bool { return strings.HasPrefix(description, p.label()) })
		switch {
		case i >= 0:
			if args[m.Name] = c.parameters[i].value; c.parameters[i].in == "path" {
				inPath = m.Name
			}
		case m.Name == "body":
			args[m.Name], whole = c.body, true
		}
	}
	if flat, ok := c.body.(members); ok && !whole {
		maps.Copy(args, flat)
	}
	return args, inPath
}

func (c generatedCall) checkSent(t *testing.T, got st.Request) {
	t.Helper()
	query := url.Values{}
	for _, p := range c.parameters {
		switch want := fmt.Sprint(p.value); {
		case p.in == "query":
			query.Set(p.name, want)
		case p.in == "header" && got.Header.Get(p.name) != want, p.in == "path" && got.URL.Path != strings.Replace(c.path, "{id}", want, 1):
			t.Errorf("%s: %s should be %q in %s, with %v", c.id, p.label(), want, got.URL, got.Header)
		}
	}
	if !strings.EqualFold(got.Method, c.method) || got.URL.Query().Encode() != query.Encode() {
		t.Errorf("%s sent %s %s, want %s and %s", c.id, got.Method, got.URL, c.method, query.Encode())
	}
	decode := func(text []byte) (value any) {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		return cmp.Or[any](decoder.Decode(&value), &value)
	}
	if want := rawjson.Marshal(c.body); !reflect.DeepEqual(decode([]byte(cmp.Or(got.Body, "null"))), decode(want)) {
		t.Errorf("%s sent %s, want %s", c.id, got.Body, want)
	}
}

// FuzzGeneratedDocument checks that every operation of a sound document becomes a
// tool, the same from JSON and YAML, which sends a valid call unchanged and no other.
func FuzzGeneratedDocument(f *testing.F) {
	for seed := range uint64(12) {
		f.Add(seed)
	}
	f.Fuzz(checkGenerated)
}

func checkGenerated(t *testing.T, seed uint64) {
	api := st.NewAPI(t)
	document, calls := generate(seed)
	asJSON, _ := json.Marshal(document)
	defer func() {
		if t.Failed() {
			t.Logf("the document is %s", asJSON)
		}
	}()
	var tree yaml.Node // which keeps the order of the keys
	if err := yaml.Unmarshal(asJSON, &tree); err != nil {
		t.Fatal(err)
	}
	toBlockStyle(&tree)
	asYAML, err := yaml.Marshal(&tree)
	if err != nil {
		t.Fatal(err)
	}
	entry := "{openapi: api, output_schemas: true, base_url: '" + api.URL + "'}"
	s, twin := st.Start(t, entry, st.Files{"api": string(asJSON)}), st.Start(t, entry, st.Files{"api": string(asYAML)})
	for _, c := range calls {
		tool := s.Tool(c.id)
		if other := twin.Tool(c.id); !bytes.Equal(tool.Def.JSON(), other.Def.JSON()) {
			t.Errorf("JSON gives %s\nYAML gives %s", tool.Def.JSON(), other.Def.JSON())
		}
		for _, key := range []string{"inputSchema", "outputSchema"} {
			if published := tool.Def.Get(key); published != nil {
				if _, err := schema.Compile(published); err != nil {
					t.Errorf("%s: %v", published, err)
				}
			}
		}
		args, inPath := c.arguments(tool.InputSchema())
		if reply, err := s.Do(t.Context(), c.id, string(rawjson.Marshal(args))); err != nil || reply.Failed() {
			t.Fatalf("%s refused %s: %v, %s\nits schema is %s", c.id, rawjson.Marshal(args), err, rawjson.Marshal(reply), tool.InputSchema())
		}
		sent := api.Last()
		c.checkSent(t, sent)
		args[inPath] = members{"of the": "wrong type"}
		if s.Fails(c.id, string(rawjson.Marshal(args))); api.Last().Request != sent.Request {
			t.Errorf("%s sent a call that its schema refuses", c.id)
		}
	}
}

func toBlockStyle(n *yaml.Node) {
	n.Style = 0
	for _, child := range n.Content {
		toBlockStyle(child)
	}
}
