package openapi_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	st "github.com/toolfab/toolfab/internal/test/testapp"
)

func TestBodiesAreWrittenInTheirMediaType(t *testing.T) {
	const object = "{schema: {properties: {a: {}, b: {}}}}"
	for _, c := range []struct{ name, document, args, want string }{
		{"a JSON variant", post("application/merge-patch+json", object), `{"a": [1, 2]}`, `application/merge-patch+json {"a":[1,2]}`},
		{"JSON first", post("application/xml", object+", text/csv: {}, application/json; v=2: "+object), `{"a":1}`, `application/json; v=2 {"a":1}`},
		{"any type", post("*/*", object), `{"a":1}`, `application/json {"a":1}`},
		{"form defaults", post("application/x-www-form-urlencoded", object), `{"a":{"x":1},"b":[1,2]}`, `application/x-www-form-urlencoded a=%7B%22x%22%3A1%7D&b=1&b=2`},
		{"form encoding", post("application/x-www-form-urlencoded", "{schema: {properties: {a: {}, b: {}}}, encoding: {a: {style: deepObject}, b: {explode: false}}}"),
			`{"a":{"x":{"y":1}},"b":[1,2]}`, `application/x-www-form-urlencoded a%5Bx%5D%5By%5D=1&b=1,2`},
		{"free form", post("application/x-www-form-urlencoded", "{schema: {type: object}}"), `{"body":{"k":"v"}}`, `application/x-www-form-urlencoded k=v`},
		{"XML as text", post("application/xml", "{schema: {type: string}}"), `{"body":"<a/>"}`, `application/xml <a/>`},
		{"bytes", post("application/octet-stream", "{schema: {type: string, format: binary}}"), `{"body":"AP8="}`, "application/octet-stream \x00\xff"},
		{"bytes of any image type", post("image/*", "{}"), `{"body":"data:image/webp;base64,AP8"}`, "image/webp \x00\xff"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, api := publish(t, c.document)
			s.Call("op", c.args)
			st.Equal(t, api.Last().Header.Get("Content-Type")+" "+api.Last().Body, c.want)
		})
	}
	s, _ := publish(t, `paths:
  /x:
    get: {}
    post: {operationId: xml, requestBody: {content: {application/xml: {schema: {properties: {a: {}}}}}}}`)
	st.Contains(t, s.Log(), "xml (POST /x)", "application/xml")
}

func TestMultipartFiles(t *testing.T) {
	s, api := publish(t, post("multipart/form-data", `{encoding: {logo: {contentType: "image/png, image/gif"}, tags: {explode: false}}, schema: {properties: {
      logo: {}, pages: {type: array, items: {type: string, format: binary}}, meta: {type: object}, tags: {type: array}, ids: {type: array}}}}`))
	st.Contains(t, s.Tool("op").InputSchema(), `"contentEncoding":"base64"`, `!binary`)
	s.Call("op", `{"logo":"AP8=","pages":["data:text/plain;name=..%2Fa%22.txt,Hi there","aGk="],"meta":{"k":1},"tags":["a","b"],"ids":[1,2]}`)
	want := []part{
		{"logo", "logo", "image/png", "\x00\xff"},
		{"pages", `a".txt`, "text/plain", "Hi there"},
		{"pages", "pages", "application/octet-stream", "hi"},
		{"meta", "", "application/json", `{"k":1}`},
		{Name: "tags", Data: "a,b"},
		{Name: "ids", Data: "1"},
		{Name: "ids", Data: "2"},
	}
	if diff := cmp.Diff(want, parts(t, api.Last())); diff != "" {
		t.Error(diff)
	}
	s.Fails("op", `{"logo":"./inventory.yaml"}`, "logo", "a path is not read")
	s.Fails("op", `{"logo":"data:;name=a%0D%0AX: 1,x"}`, "control character")
}

func TestComposedBodiesBecomeArguments(t *testing.T) {
	const components = `components:
  schemas:
    Pet: {required: [name], properties: {name: {type: string}}, oneOf: [{$ref: '#/components/schemas/Cat'}, {$ref: '#/components/schemas/Dog'}]}
    Cat: {allOf: [{$ref: '#/components/schemas/Pet'}, {required: [lives], properties: {lives: {type: integer}, name: {maxLength: 3}}}]}
    Dog: {allOf: [{$ref: '#/components/schemas/Pet'}, {properties: {tricks: {type: integer}}}]}`
	s, _ := publish(t, post("application/json", "{schema: {$ref: '#/components/schemas/Cat'}}")+components)
	st.Equal(t, s.Tool("op").InputSchema(),
		`{"type":"object","properties":{"name":{"type":"string","maxLength":3},"lives":{"type":"integer"}},"required":["name","lives"],"additionalProperties":false}`)

	s, api := publish(t, post("application/json", "{schema: {$ref: '#/components/schemas/Pet'}}")+components)
	st.Contains(t, s.Tool("op").InputSchema(), `{"type":"object","properties":{"body":{`, `"tricks"`)
	s.Call("op", `{"body":{"name":"Tom","lives":9}}`) // it matches both branches
	st.Equal(t, api.Last().Body, `{"name":"Tom","lives":9}`)

	s, _ = publish(t, post("application/json", "{schema: {properties: {a: {}, b: {}}, oneOf: [{required: [a]}, {required: [b]}]}}"))
	st.Equal(t, s.Tool("op").InputSchema(), `{"type":"object","properties":{"a":{},"b":{}},"additionalProperties":false}`)
}

func TestNoBodyIsDropped(t *testing.T) {
	const optional = "paths: {/x: {delete: {operationId: op, requestBody: {content: {application/json: {schema: {required: [a], properties: {a: {}, b: {}}}}}}}}}"
	for _, c := range []struct{ name, document, args, want string }{
		{"a map", post("application/json", "{schema: {type: object, additionalProperties: {type: integer}}}"), `{"body":{"k":1}}`, `{"k":1}`},
		{"an empty map", post("application/json", "{schema: {type: object}}"), `{}`, `{}`},
		{"an empty object", post("application/json", "{schema: {properties: {a: {}}}}"), `{}`, `{}`},
		{"further properties", post("application/json", "{schema: {properties: {a: {}}, additionalProperties: true}}"), `{"a":1,"z":2}`, `{"a":1,"z":2}`},
		{"a null body", post("application/json", "{schema: {type: string, nullable: true}}"), `{"body":null}`, `null`},
		{"on DELETE", optional, `{"a":null}`, `{"a":null}`},
		{"optional and absent", optional, `{}`, ``},
	} {
		t.Run(c.name, func(t *testing.T) {
			s, api := publish(t, c.document)
			s.Call("op", c.args)
			st.Equal(t, api.Last().Body, c.want)
		})
	}
	s, _ := publish(t, optional)
	s.Fails("op", `{"b":1}`, "a: is required")
}

func TestSwaggerDocumentsLoad(t *testing.T) {
	s, api := publish(t, `swagger: 2.0
basePath: /v1
paths:
  /pets:
    get:
      operationId: find
      parameters:
        - {name: a, in: query, type: array, items: {type: integer}}
        - {name: b, in: query, type: array, collectionFormat: multi}
        - {name: c, in: header, type: array, collectionFormat: pipes}
        - {name: d, in: query, type: string, enum: [1, true, yes]}
      responses: {200: {description: unquoted}}
    post:
      operationId: add
      parameters: [{name: pet, in: body, required: true, schema: {$ref: '#/definitions/Pet'}}]
    put:
      operationId: upload
      parameters: [{name: photo, in: formData, type: file}, {name: tags, in: formData, type: array}]
    patch: {operationId: bad, parameters: [{$ref: '#/parameters/gone'}]}
definitions:
  Pet: {properties: {name: {type: string, x-nullable: true, required: true}}}`)
	s.Call("find", `{"a":[1,2],"b":[3,4],"c":[5,6],"d":"true"}`)
	st.Equal(t, api.Last().RequestURI+" "+api.Last().Header.Get("C"), "/v1/pets?a=1,2&b=3&b=4&d=true 5|6")
	s.Call("add", `{"name":null}`)
	st.Equal(t, api.Last().Body, `{"name":null}`)
	s.Call("upload", `{"photo":"aGk=","tags":["a","b"]}`)
	if diff := cmp.Diff([]part{{"photo", "photo", "application/octet-stream", "hi"}, {Name: "tags", Data: "a,b"}}, parts(t, api.Last())); diff != "" {
		t.Error(diff)
	}
	st.Contains(t, s.Log(), "bad (PATCH /pets)", "#/parameters/gone")
}

func TestASpreadObjectSetsNoOtherField(t *testing.T) {
	s, api := publish(t, post("application/x-www-form-urlencoded",
		"{schema: {properties: {role: {enum: [guest]}, extra: {type: object}}}, encoding: {extra: {explode: true}}}"))
	s.Fails("op", `{"extra":{"role":"admin"}}`, "give that as the argument role")
	s.Call("op", `{"extra":{"a":1}}`)
	st.Equal(t, api.Last().Body, "a=1")
}
