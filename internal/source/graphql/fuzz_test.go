package graphql_test

import (
	"os"
	"testing"

	"github.com/toolfab/toolfab/internal/schema"
	st "github.com/toolfab/toolfab/internal/test/testapp"
)

// loadsSoundly checks that whatever loads has valid schemas. No tool is called.
func loadsSoundly(t *testing.T, keys string, files st.Files) {
	s := st.Try(t, files.Write(t), "{graphql: 'http://127.0.0.1', schema: s, "+keys+"}")
	for _, tool := range s.Catalog().Tools {
		if _, err := schema.Compile(tool.InputSchema()); err != nil {
			t.Errorf("%s: %v", tool.InputSchema(), err)
		}
	}
}

func FuzzSchema(f *testing.F) {
	answer, _ := os.ReadFile("testdata/shop.json")
	f.Add(shop)
	f.Add(string(answer))
	f.Add(`type Query { a(x: Int, x: String): Int, b: Int }`)
	f.Add(`type Query { a(x: E, y: I = {n: 1, n: 2}): Int } enum E { A A } input I { n: Int } extend input I { m: Int }`)
	f.Fuzz(func(t *testing.T, text string) { loadsSoundly(t, "mutations: true", st.Files{"s": text}) })
}

func FuzzOperations(f *testing.F) {
	const sdl = `type Query { item(id: ID!, in: In, tags: [Tag!] = [A]): Item } type Item { id: ID, next(n: Int): Item } enum Tag { A B } input In { n: Float, in: In }`
	f.Add("# Gets one.\nquery One($id: ID! = 1, $in: In = {n: 1e3}) { item(id: $id, in: $in) { ...F } } fragment F on Item { id }")
	f.Add(`query($n: Int, $b: Boolean!) { __typename item(id: "1") { ... on Item { next(n: $n) @skip(if: $b) { ...G } } } } fragment G on Item { ...G }`)
	f.Add(`query($t: String!) { __type(name: $t) { name } } mutation M { a } subscription S { b }`)
	f.Fuzz(func(t *testing.T, text string) {
		loadsSoundly(t, "operations: [o.graphql]", st.Files{"s": sdl, "o.graphql": text})
	})
}
