package graphql_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	st "github.com/toolfab/toolfab/internal/test/testapp"
)

// A generator makes a sound schema from a seed, and calls that the schema allows.
type generator struct {
	*rand.Rand
	// inputs has a value in JSON for each input type so far.
	inputs [][2]string
}

const generatedTypes = 4

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) some(names ...string) []string {
	g.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	return names[:1+g.IntN(len(names))]
}

// wrap makes lists of a type, and of a value of it, and makes some levels required.
func (g *generator) wrap(name, value string) (string, string) {
	if name += pick(g, "", "!"); g.IntN(4) == 0 {
		return g.wrap("["+name+"]", "["+value+"]")
	}
	return name, value
}

// inputValues makes arguments or the fields of an input, and an object that sets some.
func (g *generator) inputValues() (sdl string, values rawjson.Object) {
	values = rawjson.Object{}
	for _, name := range g.some("id", "first", "query", "on", "type") {
		input := pick(g, g.inputs...)
		kind, value := g.wrap(input[0], input[1])
		optional := !strings.HasSuffix(kind, "!")
		switch {
		case strings.TrimSuffix(kind, "!") == "Int" && g.IntN(2) == 0:
			kind, optional = kind+" = 5", true
		case optional && g.IntN(4) == 0:
			kind, value = kind+pick(g, "", " = null", " @deprecated"), pick(g, value, "null")
		}
		if sdl += name + ": " + kind + " "; !optional || g.IntN(3) > 0 {
			values = values.With(name, json.RawMessage(value))
		}
	}
	return sdl, values
}

// field makes one that may return any type, so that types lead back to each other.
func (g *generator) field(name string) (sdl string, args rawjson.Object) {
	if args = (rawjson.Object{}); g.IntN(3) == 0 {
		sdl, args = g.inputValues()
		sdl = "(" + sdl + ")"
	}
	kind, _ := g.wrap(pick(g, "Int", "String", "Size", "Money", "Node", "Found", "Query", "T0", "T1", fmt.Sprint("T", g.IntN(generatedTypes))), "")
	return name + sdl + ": " + kind + pick(g, " ", " ", " ", " @deprecated "), args
}

// generate returns a schema, and arguments for each of its tools.
func generate(seed uint64) (sdl string, calls map[string]rawjson.Object) {
	g := &generator{rand.New(rand.NewPCG(seed, 0)), [][2]string{
		{"Int", "-7"}, {"Float", "1.50"}, {"String", `"a \"b\" $c }"`}, {"Boolean", "false"}, {"ID", "9007199254740993"}, {"ID", `"x"`}, {"Size", `"on"`}, {"Money", `"1"`},
	}}
	sdl = "scalar Money enum Size { S on } interface Node { key: ID }\n"
	for i := range 2 {
		fields, value := g.inputValues()
		sdl += fmt.Sprintf("input I%d { %s and: [I%d!] }\n", i, fields, g.IntN(2))
		g.inputs = append(g.inputs, [2]string{fmt.Sprint("I", i), string(value.JSON())})
	}
	var objects []string
	for i := range generatedTypes {
		objects = append(objects, fmt.Sprint("T", i))
		sdl += "type " + objects[i] + pick(g, " { ", " implements Node { key: ID ", " implements Node { key: ID! ")
		// The types share names, which a union's selection must keep apart.
		for _, name := range g.some("name", "nodes", "edges", "node", "on", "T0_name", "nameT1") {
			field, _ := g.field(name)
			sdl += field
		}
		sdl += "}\n"
	}
	sdl += "union Found = " + strings.Join(g.some(objects...), " | ") + "\n"
	calls = map[string]rawjson.Object{}
	for _, root := range [][]string{{"Query", "item", "query", "on"}, {"Mutation", "rename", "fragment"}} {
		sdl += "type " + root[0] + " { "
		for _, name := range root[1:] {
			field, args := g.field(name)
			sdl, calls[name] = sdl+strings.TrimSuffix(field, " @deprecated ")+" ", args
		}
		sdl += "}\n"
	}
	return sdl, calls
}

// FuzzGeneratedSchema checks that every root field of a sound schema becomes a tool,
// which sends a document that is valid for the schema, and its arguments unchanged.
func FuzzGeneratedSchema(f *testing.F) {
	for seed := range uint64(12) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		api := st.NewAPI(t)
		api.Answer(200, "application/json", `{"data": {}}`)
		sdl, calls := generate(seed)
		t.Log(sdl)
		s := st.Start(t, fmt.Sprintf("{graphql: %q, schema: s, mutations: true, depth: %d}", api.URL, 1+seed%4), st.Files{"s": sdl})
		for name, args := range calls {
			if _, err := schema.Compile(s.Tool(name).InputSchema()); err != nil {
				t.Errorf("%s: %v", s.Tool(name).InputSchema(), err)
			}
			s.Call(name, string(args.JSON()))
			_, variables := sent(t, api, sdl)
			got, _ := rawjson.Parse(variables)
			if len(got) != len(args) || slices.ContainsFunc(args, func(m rawjson.Member) bool { return string(got.Get(m.Name)) != string(m.Value) }) {
				t.Errorf("%s was given %s, and sent %s", name, args.JSON(), variables)
			}
			if len(args) > 0 {
				s.Fails(name, string(args.With(args[0].Name, json.RawMessage(`{"of the": "wrong type"}`)).JSON()))
			}
		}
	})
}
