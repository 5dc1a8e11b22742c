package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	st "github.com/toolfab/toolfab/internal/source/sourcetest"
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
	g.expect("GET /api/pets/find?n=01000", "", 403, "guardrail")
	g.expect("POST /api/pets/put", `{"id":1,"id__path":3}`, 403, `argument \"id\"`)
	g.expect("POST /api/pets/put", `{"id":1,"id__path":2.0}`, 200, "")
	if seen := api.Requests(); len(seen) != 1 || seen[0].RequestURI != "/pets/2" {
		t.Errorf("the API received %d requests, the last for %s", len(seen), api.Last().RequestURI)
	}
	st.Contains(t, g.expect("GET /console/tool?service=pets&task=find", "", 200, `"guardrails"`), "!refusal")
}
