package openapi_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/schema"
	st "github.com/toolfab/toolfab/internal/test/testapp"
)

func TestRecursiveSchemasConvert(t *testing.T) {
	s, _ := publish(t, post("application/json", "{schema: {$ref: '#/components/schemas/A'}}")+`components:
  schemas:
    A: {properties: {b: {$ref: '#/components/schemas/B'}, self: {nullable: true, allOf: [{$ref: '#/components/schemas/A'}]}}}
    B: {properties: {a: {$ref: '#/components/schemas/A'}, c: {$ref: '#/components/schemas/a~1b%20c'}}}
    a/b c: {type: integer, description: `+strings.Repeat("long ", 300)+`}
    Unused: {type: string}`)
	st.Contains(t, s.Tool("op").InputSchema(), `"$defs"`, "#/$defs/a_b_c", "!Unused", "!components")
	s.Call("op", `{"b":{"a":{"self":{"self":null,"b":{"c":1}}}}}`)
	s.Fails("op", `{"b":{"a":{"self":{"b":{"c":true}}}}}`, "integer")
}

func TestNullableSchemasAllowNull(t *testing.T) {
	s, _ := publish(t, post("application/json", `{schema: {properties: {
      a: {type: string, nullable: true, enum: [x]}, b: {type: [integer, "null"]}, c: {nullable: true, oneOf: [{type: string}]}, d: {type: string}}}}`))
	st.Contains(t, s.Tool("op").InputSchema(), `"a":{"type":["string","null"],"enum":["x",null]}`, "!nullable")
	s.Call("op", `{"a":null,"b":null,"c":null}`)
	s.Fails("op", `{"d":null}`, "d: must be a string")
}

func TestOutputSchemasAreLooseAndOptional(t *testing.T) {
	const document = `paths:
  /x:
    post: {operationId: one, responses: {201: {content: {application/json: {schema: {$ref: '#/components/schemas/User'}}}}}}
    get: {operationId: all, responses: {200: {content: {application/json: {schema: {type: array, items: {$ref: '#/components/schemas/User'}}}}}}}
    put: {operationId: ids, responses: {200: {content: {application/json: {schema: {type: array, items: {type: integer}}}}}}}
    patch: {operationId: map, responses: {200: {content: {application/json: {schema: {type: object, additionalProperties: {type: integer}}}}}}}
components:
  schemas:
    User: {required: [id], additionalProperties: false, properties: {id: {type: integer}, role: {type: string, enum: [a]}, password: {writeOnly: true}}}`
	if s, _ := publish(t, document); s.Tool("one").OutputSchema() != nil {
		t.Error("an output schema was published unasked")
	}
	s, api := publish(t, document, "output_schemas: true")
	st.Equal(t, s.Tool("one").OutputSchema(), `{"type":"object","properties":{"id":{"type":["integer","null"]},"role":{"type":["string","null"]}}}`)
	for _, c := range []struct{ tool, body, want string }{
		{"one", `{"role":"new","extra":1}`, `{"role":"new","extra":1}`},
		{"one", `{"id":"seven"}`, `{"unexpected_response":{"id":"seven"}}`},
		{"one", `[1]`, `{"unexpected_response":[1]}`},
		{"one", `null`, `{"unexpected_response":null}`},
		{"one", ``, `{"unexpected_response":"201 Created"}`},
		{"all", `[{"id":"two"}]`, `[{"unexpected_response":[{"id":"two"}]}]`},
		{"ids", `["x"]`, `[{"unexpected_response":["x"]}]`},
		{"map", `{"a":"x"}`, `{"unexpected_response":{"a":"x"}}`},
	} {
		api.Answer(201, "application/json", c.body)
		reply := s.Call(c.tool, "{}")
		st.Equal(t, reply.Value(), c.want)
		st.Contains(t, reply.Text(), c.body)
		if published, err := schema.Compile(s.Tool(c.tool).OutputSchema()); err != nil || published.Validate(reply.Value()) != nil {
			t.Errorf("a client would refuse %s: %v", reply.Value(), err)
		}
	}
}

func TestReadOnlyIsNoInput(t *testing.T) {
	s, _ := publish(t, post("application/json", "{schema: {$ref: '#/components/schemas/Order'}}")+`components:
  schemas:
    Id: {type: integer, readOnly: true}
    Order:
      required: [serial, line]
      properties:
        serial: {$ref: '#/components/schemas/Id'}
        line: {allOf: [{properties: {total: {readOnly: true}, sku: {writeOnly: true}}}, {required: [total, sku]}]}`)
	st.Contains(t, s.Tool("op").InputSchema(), "!serial", "!total", `"required":["sku"]`)
}

func TestKeywordsBecomeJSONSchema(t *testing.T) {
	for written, want := range map[string]string{
		`{minimum: 1, exclusiveMinimum: true, maximum: 5, exclusiveMaximum: false}`: `{"exclusiveMinimum":1,"maximum":5}`,
		`{exclusiveMaximum: 5, example: 4, xml: {name: n}, x-internal: 1}`:          `{"exclusiveMaximum":5,"examples":[4]}`,
		`{type: string, pattern: '^(?!x)'}`:                                         `{"type":"string","description":"Must match ^(?!x)"}`,
		`{type: array}`:                                                             `{"type":"array","items":{}}`,
		`{type: uuid, maxLength: many, multipleOf: 0, title: [a], enum: []}`:        `{}`,
		`{items: [{type: string}]}`:                                                 `{"prefixItems":[{"type":"string"}]}`,
	} {
		s, _ := publish(t, get("/x", "{name: p, in: query, schema: "+written+"}"))
		st.Contains(t, s.Tool("op").InputSchema(), `"p":`+want+`}`)
	}
}

func TestReferencesCannotMultiplyASchema(t *testing.T) {
	var schemas strings.Builder
	const levels = 300
	for i := range levels {
		next := fmt.Sprintf("{$ref: '#/components/schemas/S%d'}", i+1)
		fmt.Fprintf(&schemas, "    S%d: {properties: {a: %s, b: %[2]s, c: {allOf: [%[2]s, %[2]s]}}}\n", i, next)
	}
	s, _ := publish(t, post("application/json", "{schema: {$ref: '#/components/schemas/S0'}}")+
		fmt.Sprintf("components:\n  schemas:\n%s    S%d: {type: string}", &schemas, levels))
	if size := len(s.Tool("op").InputSchema()); size > 20*schemas.Len() {
		t.Errorf("%d bytes of schemas became %d", schemas.Len(), size)
	}
}

func TestReferenceLoopsCostOnlyTheirOperation(t *testing.T) {
	s, _ := publish(t, `paths:
  /good: {get: {operationId: good}}
  /a: {get: {operationId: parameter, parameters: [{$ref: '#/paths/~1a/get/parameters/0'}]}}
  /b: {get: {operationId: alias, parameters: [{name: p, in: query, schema: {$ref: '#/components/schemas/A'}}]}}
  /c: {get: {operationId: union, parameters: [{name: p, in: query, schema: {$ref: '#/components/schemas/U'}}]}}
  /d: {$ref: '#/paths/~1d'}
components:
  schemas:
    A: {$ref: '#/components/schemas/B', description: with a sibling}
    B: {$ref: '#/components/schemas/A'}
    U: {anyOf: [{$ref: '#/components/schemas/V'}]}
    V: {oneOf: [{type: string}, {$ref: '#/components/schemas/U'}]}`)
	st.Equal(t, strings.Join(s.Catalog().ToolNames(), " "), "good")
	if st.Contains(t, s.Log(), "parameter (", "alias (", "union (", "operation=/d"); strings.Count(s.Log(), "loop of references") != 4 {
		t.Error(s.Log())
	}
}

func TestRulesInQuotesStillHold(t *testing.T) {
	s, _ := publish(t, `paths: {/x: {get: {operationId: op, parameters: [
  {name: n, in: query, required: "true", schema: {type: number, minimum: "1", exclusiveMinimum: "true", maximum: NaN, multipleOf: "0.01"}},
  {name: s, in: query, required: "false", schema: {type: string, minLength: "2", maxLength: 20.0}}]}}}`)
	st.Equal(t, s.Tool("op").InputSchema(), `{"type":"object","properties":{"n":{"type":"number","multipleOf":0.01,"exclusiveMinimum":1},`+
		`"s":{"type":"string","minLength":2,"maxLength":20}},"required":["n"],"additionalProperties":false}`)
}
