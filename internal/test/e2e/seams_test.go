package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	st "github.com/toolfab/toolfab/internal/test/testapp"
)

const petsDocument = `
openapi: 3.0.0
paths:
  /pets/{id}:
    put:
      operationId: put
      parameters: [{name: id, in: path, required: true, schema: {type: integer}}]
      requestBody: {content: {application/json: {schema: {properties: {id: {type: integer}}}}}}
  /pets:
    get:
      operationId: find
      parameters:
        - {name: n, in: query, schema: {type: integer, default: 1000}}
        - {name: filter, in: query, schema: {type: object}}
`

// servePets publishes a recording API as the service pets.
func servePets(t *testing.T, gateway string) (*gateway, *st.API) {
	api, document := st.NewAPI(t), filepath.Join(st.Files{"pets.yaml": petsDocument}.Write(t), "pets.yaml")
	return serve(t, fmt.Sprintf("services: {pets: {openapi: %q, base_url: %q}}\ngateway: %s", document, api.URL, gateway)), api
}

func TestAnAPIGetsNoValueThatAGuardrailForbids(t *testing.T) {
	g, api := servePets(t, `{tools: {guardrails: [
  {field: id, type: equals, match: [1, 2], allow: true},
  {field: n, type: equals, match: [1000, 0, 9007199254740993]}]}}`)
	for _, args := range []string{`{}`, `{"n":null}`, `{"n":1e3}`, `{"n":"1000"}`, `{"n":-0}`, `{"n":9007199254740993.0}`} {
		g.expect("POST /api/pets/find", args, 403, `argument \"n\"`)
	}
	g.expect("POST /api/pets/find", `{"n":5,"filter":{"N":1000}}`, 400, "give that as the argument n")
	g.expect("GET /api/pets/find?n=01000", "", 403, "guardrail")
	g.expect("POST /api/pets/put", `{"id":1,"id__path":3}`, 403, `argument \"id\"`)
	g.expect("POST /api/pets/put", `{"id":1,"id__path":2.0}`, 200, "")
	if seen := api.Requests(); len(seen) != 1 || seen[0].RequestURI != "/pets/2" {
		t.Errorf("the API received %d requests, the last for %s", len(seen), api.Last().RequestURI)
	}
	st.Contains(t, g.expect("GET /console/tool?service=pets&task=find", "", 200, `"guardrails"`), "!refusal")
}

// serveEach publishes one recording API as a service of each kind that has a URL.
func serveEach(t *testing.T, query string) (*gateway, *st.API) {
	api, dir := st.NewAPI(t), st.Files{"pets.yaml": petsDocument, "shop.graphql": "type Query { find: Int }"}.Write(t)
	api.Handle(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "nothing at "+r.RequestURI, http.StatusTeapot)
	})
	return serve(t, fmt.Sprintf("services: {pets: {openapi: %q, base_url: %q}, shop: {graphql: %[2]q, schema: %q}, up: {url: %[2]q}}",
		filepath.Join(dir, "pets.yaml"), api.URL+"/"+query, filepath.Join(dir, "shop.graphql"))), api
}

func TestErrorsHideAKeyInTheServicesURL(t *testing.T) {
	g, _ := serveEach(t, "?format=json&key=hunter%2B22")
	for _, name := range []string{"pets", "shop"} {
		st.Contains(t, g.expect("POST /api/"+name+"/find", "", 422, "format=json"), "!hunter")
	}
	st.Contains(t, g.expect("GET /api/fastmcp/get_status", "", 200, "format=json"), "!hunter")
}

func TestATraceReachesAnAPI(t *testing.T) {
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	g, api := serveEach(t, "")
	for _, name := range []string{"pets", "shop"} {
		for sent, want := range map[string]string{parent: parent, "not a trace": ""} {
			g.expect("POST /api/"+name+"/find", "", 422, "nothing at", "Traceparent", sent)
			seen := slices.DeleteFunc(api.Requests(), func(r st.Request) bool {
				return strings.Contains(r.Body, "jsonrpc") || r.Header.Get("Accept") == "text/event-stream"
			})
			st.Equal(t, seen[len(seen)-1].Header.Get("Traceparent"), want)
		}
	}
}
