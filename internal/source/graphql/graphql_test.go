package graphql_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/vektah/gqlparser/v2"
	"github.com/vektah/gqlparser/v2/ast"
	"go.uber.org/goleak"

	"github.com/toolfab/toolfab/internal/service"
	st "github.com/toolfab/toolfab/internal/test/testapp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const shop = `
scalar Money
"An instant." scalar Time
enum Size { S M }
input Filter { size: Size, and: [Filter!], since: Time, most: Int! = 10, price: Money }
input Pick @oneOf { id: ID, name: String }
interface Node { id: ID! }
type Maker implements Node { id: ID!, name: Int, best: Item }
type Item implements Node {
  id: ID!
  name: String
  old: String @deprecated
  photo(width: Int!): String
  maker: Maker
  reviews(first: Int): ItemConnection
}
type ItemEdge { cursor: String, node: Item }
type PageInfo { endCursor: String }
type ItemConnection { edges: [ItemEdge], pageInfo: PageInfo }
union Found = Item | Maker
type Query {
  "Finds an item."
  item("Which one." id: ID!): Item
  items(filter: Filter, first: Int! = 5): ItemConnection
  search(by: Pick!): [Found]
  node(id: ID!): Node
  version: String
}
type Mutation { rename(id: ID!, name: String): Item, version: String }
type Subscription { sold: Item }`

// publish serves the shop in front of a recording endpoint.
func publish(t *testing.T, keys string, files st.Files) (*st.Service, *st.API) {
	t.Helper()
	api := st.NewAPI(t)
	api.Answer(200, "application/json", `{"data": {"n": 9007199254740993}}`)
	if files == nil {
		files = st.Files{}
	}
	files["shop.graphql"] = shop
	return st.Start(t, fmt.Sprintf("{graphql: %q, schema: shop.graphql, %s}", api.URL, keys), files), api
}

// sent returns the last request, whose document must be valid for the schema.
func sent(t *testing.T, api *st.API, sdl string) (document string, variables json.RawMessage) {
	t.Helper()
	var body struct {
		Query     string
		Variables json.RawMessage
	}
	if err := json.Unmarshal([]byte(api.Last().Body), &body); err != nil {
		t.Fatal(err)
	}
	if _, faults := gqlparser.LoadQueryWithRules(gqlparser.MustLoadSchema(&ast.Source{Input: sdl}), body.Query, nil); faults != nil {
		t.Errorf("%v in %s", faults, body.Query)
	}
	return strings.Join(strings.Fields(body.Query), " "), body.Variables
}

func names(s *st.Service) string { return strings.Join(s.Catalog().ToolNames(), " ") }

func TestAToolForEachField(t *testing.T) {
	s, api := publish(t, "", nil)
	st.Equal(t, names(s), "item items search node version")
	st.Contains(t, s.Tool("item").Def.JSON(), "Finds an item.", "Which one.", `"readOnlyHint":true`)
	for _, c := range []struct{ tool, args, want string }{
		{"item", `{"id":"1"}`, "query item ($id: ID!) { item(id: $id) { id name maker { id name } } }"},
		{"items", `{}`, "query items ($filter: Filter, $first: Int) { items(filter: $filter, first: $first) { __typename edges { cursor node { id name maker { id name } } } pageInfo { endCursor } } }"},
		{"search", `{"by":{"id":"1"}}`, "query search ($by: Pick!) { search(by: $by) { __typename ... on Item { id name } ... on Maker { id name_Maker: name } } }"},
		{"node", `{"id":"1"}`, "query node ($id: ID!) { node(id: $id) { __typename id } }"},
		{"version", `{}`, "query version { version }"},
	} {
		st.Equal(t, s.Call(c.tool, c.args).Value(), `{"n":9007199254740993}`)
		document, _ := sent(t, api, shop)
		st.Equal(t, document, c.want)
	}
	s, _ = publish(t, "mutations: true, exclude: {names: 'item*'}, names: {search: find}", nil)
	st.Equal(t, names(s), "find node version rename version_mutation")
	st.Equal(t, strings.Join(s.Tool("find").Names(), " "), "find search")
	st.Contains(t, s.Tool("rename").Def.JSON(), `"readOnlyHint":false`)
}

func TestADefaultSelectionIsBounded(t *testing.T) {
	var fields strings.Builder
	for i := range 30 {
		fmt.Fprintf(&fields, " f%d: T", i)
	}
	sdl := "type Query { t: T }\ntype T { n: Int" + fields.String() + " }"
	api := st.NewAPI(t)
	api.Answer(200, "application/json", `{"data":{}}`)
	st.Start(t, "{graphql: '"+api.URL+"', schema: s.graphql, depth: 10}", st.Files{"s.graphql": sdl}).Call("t", "{}")
	if document, _ := sent(t, api, sdl); len(document) < 500 || len(document) > 2000 {
		t.Errorf("the document has %d bytes", len(document))
	}
}

func TestValuesTravelOnlyAsVariables(t *testing.T) {
	s, api := publish(t, "mutations: true", nil)
	const args = `{"id":"1\") { id } evil: version #","name":null}`
	s.Call("rename", args)
	document, variables := sent(t, api, shop)
	st.Contains(t, document, "!evil")
	st.Equal(t, variables, args)
}

func TestInputTypesBecomeSchemas(t *testing.T) {
	s, _ := publish(t, "scalars: {Money: number}", nil)
	st.Contains(t, s.Tool("items").InputSchema(), `"$defs":{"Filter":`, `"first":{"type":"integer","default":5}`, `"price":{"type":["number","null"]}`,
		`"since":{"type":["string","null"],"description":"An instant."}`, `"enum":["S","M",null]`, `!"required"`, "!Pick")
	s.Call("items", `{"filter":null}`)
	s.Call("items", `{"filter":{"and":[{"and":[{"size":"M","price":1.5}]}]}}`)
	s.Fails("items", `{"filter":{"and":[{"size":"XL"}]}}`, "size")
	s.Fails("items", `{"first":null}`, "must be an integer")
	s.Fails("item", `{}`, "id: is required")
	s.Fails("search", `{"by":{"id":"1","name":"a"}}`, "by")
}

func TestErrorsAreShown(t *testing.T) {
	s, api := publish(t, "auth: {secret: hunter2}, mutations: true", nil)
	api.Answer(200, "application/json", `{"data":{"item":{"id":"1"}},"errors":[{"message":"no maker","path":["item",0],"extensions":{"code":"GONE"}},{"message":"bare"}]}`)
	s.Fails("version", "{}", "no maker", "GONE", "bare", `"data":{"item":{"id":"1"}}`)
	api.Answer(400, "application/json", `{"errors":[{"message":"hunter2 is spent"}]}`)
	s.Fails("version", "{}", "400", "is spent", "!hunter2")
	api.Answer(200, "application/json", `{"data":{"version":"1"},"errors":[]}`)
	s.Call("version", "{}")
	api.Answer(502, "text/html", "Try later")
	before := len(api.Requests())
	if s.Fails("version_mutation", "{}", "502", "Try later"); len(api.Requests()) != before+1 {
		t.Error("a mutation was repeated")
	}
}

func TestOperationsFromFiles(t *testing.T) {
	s, api := publish(t, "operations: [ops, '*.graphql']", st.Files{
		"ops/a.graphql": `# Looks things up.
query Lookup($name: String = "x", $id: ID!) { search(by: {id: $id}) { ...Label ... on Maker { best { id } } } a: search(by: {name: "a"}) { __typename } items(filter: {size: S}) @skip(if: true) { __typename } }
query One($id: ID!) { item(id: $id) { ...Label } node(id: $id) { ... on Maker { best { id } } } }
query Wrong { item(id: 1) { colour } }
query Loop { item(id: 1) { ...A } } fragment A on Item { ...A }
subscription Sold { sold { id } }`,
		"ops/b.gql":          "fragment Label on Item { name maker { ...Who } } fragment Who on Maker { id } fragment Spare on Item { id }",
		"ops/broken.graphql": "query {",
		"rename.graphql":     "# Renames an item.\nmutation(\n# The new name.\n$name: String = \"x\") { rename(id: 1, name: $name) { id } }",
	})
	st.Equal(t, names(s), "One rename")
	st.Contains(t, s.Log(), "operation=Lookup", "never used", "operation=Wrong", "colour", "a.graphql:4", "operation=Loop", "operation=Sold", "operation=broken.graphql", "!shop.graphql")
	st.Contains(t, s.Tool("One").Def.JSON(), "Finds an item.", "Which one.")
	st.Contains(t, s.Tool("rename").Def.JSON(), "Renames an item.", `"description":"The new name.","default":"x"`, `"readOnlyHint":false`)
	s.Call("One", `{"id":"1"}`)
	document, _ := sent(t, api, shop)
	st.Contains(t, document, "fragment Who", "!Spare", "!Wrong")
}

// The fixture is what graphql-js answers for the shop, less most built-in types.
func TestIntrospection(t *testing.T) {
	answer, err := os.ReadFile("testdata/shop.json")
	if err != nil {
		t.Fatal(err)
	}
	api := st.NewAPI(t)
	api.Answer(200, "application/json", `{"errors":[{"message":"introspection is off"}]}`)
	asked := st.Try(t, t.TempDir(), "{graphql: '"+api.URL+"', auth: {secret: hunter2, per_user: true}}")
	st.Contains(t, asked.Catalog().Error, "introspection is off", "schema names a file")
	st.Equal(t, api.Last().Header.Get("Authorization"), "Bearer hunter2")
	sent(t, api, shop)
	api.Answer(200, "application/json", string(answer))
	asked.Await(service.Ready)

	saved := st.Start(t, "{graphql: '"+api.URL+"', schema: shop.json}", st.Files{"shop.json": string(answer)})
	written, _ := publish(t, "", nil)
	for _, s := range []*st.Service{asked, saved} {
		st.Equal(t, names(s), names(written))
		st.Equal(t, s.Tool("items").Def.JSON(), string(written.Tool("items").Def.JSON()))
	}
}

func TestBadSchemasSaySo(t *testing.T) {
	for _, c := range []struct{ schema, keys, want string }{
		{"<html>", "", "no GraphQL schema"},
		{"", "", "no GraphQL schema"},
		{`{"name":"x"}`, "", "introspection query"},
		{"type Query { a: Gone }", "", "Gone"},
		{shop, "scalars: {Mony: number}", "Money"},
		{shop, "scalars: {Money: decimal}", "scalars.Money"},
		{shop, "operations: gone.graphql", "no GraphQL file"},
	} {
		s := st.Try(t, st.Files{"s": c.schema}.Write(t), "{graphql: 'http://127.0.0.1', schema: s, "+c.keys+"}")
		st.Contains(t, s.Catalog().Error, c.want)
	}
}

func TestSchemasAsServersWriteThem(t *testing.T) {
	const sdl = `scalar String
interface Node { id: ID }
type Query implements Node @key(fields: "id") { id: ID @deprecated, a: Int @auth, a: Int }`
	st.Equal(t, names(st.Start(t, "{graphql: 'http://127.0.0.1', schema: s}", st.Files{"s": sdl})), "id a")
}

func TestDataDoesNotRepeatTheCredential(t *testing.T) {
	api := st.NewAPI(t)
	s := st.Start(t, "{graphql: '"+api.URL+"', schema: s, auth: {secret: k-0123456789}}", st.Files{"s": "type Query { token: String }"})
	api.Answer(200, "application/json", `{"data":{"token":"k-0123456789"}}`)
	st.Equal(t, s.Call("token", "{}").Value(), `{"token":"[REDACTED]"}`)
}

func TestAStrayCharacterIsNamed(t *testing.T) {
	const entry = "{graphql: 'http://127.0.0.1', schema: s, operations: [o.graphql]}"
	for _, files := range []st.Files{
		{"s": "# é\r\ntype Query { \"é\" a:\u00a0Int }", "o.graphql": "{ a }"},
		{"s": "type Query { a: Int }", "o.graphql": "query {\n\u00a0a }"},
	} {
		st.Contains(t, st.Try(t, files.Write(t), entry).Catalog().Error, ":2:", "U+00A0")
	}
}
