package openapi_test

import (
	"fmt"
	"net/http"
	"testing"

	st "github.com/toolfab/toolfab/internal/test/testapp"
)

func TestOperationsAreFoundBehindReferences(t *testing.T) {
	api := st.NewAPI(t)
	s := st.Start(t, "{openapi: api.yaml, base_url: '"+api.URL+"'}", st.Files{
		"api.yaml": header + `paths:
  /x/{id}:
    delete: {$ref: drop.yaml, summary: Drops one.}
    put: {$ref: missing.yaml}
    additionalOperations: {COPY: {$ref: drop.yaml, operationId: copy}, CONNECT: {operationId: tunnel}}
  /y/{id}: {$ref: '#/x-item', get: {$ref: drop.yaml, operationId: beside}}
x-item: {}`,
		"drop.yaml": "{operationId: drop, parameters: [{$ref: '#/x-id'}, {name: force, in: query}], x-id: {name: id, in: path}}",
	})
	for tool, want := range map[string]string{"drop": "DELETE /x/7?force=1", "copy": "COPY /x/7?force=1", "beside": "GET /y/7?force=1"} {
		s.Call(tool, `{"id":7,"force":1}`)
		st.Equal(t, api.Last().Method+" "+api.Last().URL.RequestURI(), want)
	}
	st.Equal(t, s.Tool("drop").Def.Text("description"), "Drops one.")
	st.Equal(t, fmt.Sprint(len(s.Catalog().Tools)), "3")
	st.Contains(t, s.Log(), "PUT /x/{id}", "missing.yaml", "its method cannot be sent")
}

func TestMediaTypesAreFoundBehindReferences(t *testing.T) {
	const ref = `{$ref: '#/components/mediaTypes/m'}`
	const components = "components: {mediaTypes: {m: {schema: {type: object, properties: {n: {type: integer}}}}}}\n"
	s, api := publish(t, components+post("application/json", ref))
	s.Call("op", `{"n":1}`)
	st.Equal(t, api.Last().Body, `{"n":1}`)
	s, _ = publish(t, components+get("/x", "{name: q, in: query, content: {application/json: "+ref+"}}"))
	s.Fails("op", `{"q":{"n":"a"}}`, "integer")
}

func TestCheckingCanBeTurnedOff(t *testing.T) {
	document := post("application/json", "{schema: {type: object, required: [id], properties: {note: {type: object}}}}")
	s, _ := publish(t, document)
	s.Fails("op", `{"id":1,"note":"text"}`, "note: must be an object")
	s, api := publish(t, document, "validate: false")
	s.Call("op", `{"note":"text","more":1}`)
	st.Equal(t, api.Last().Body, `{"note":"text","more":1}`)
	s, _ = publish(t, get("/x/{id}", "{name: id, in: path}"), "validate: false")
	s.Fails("op", `{"id":1,"more":1}`, "more: has no place")
	s.Fails("op", `{}`, "id: is required")
}

func TestOmittedArgumentsAreNotAskedFor(t *testing.T) {
	for _, document := range []string{
		get("/x", "{name: Token, in: header, required: true}", "{name: text, in: query}"),
		get("/x", "{name: token, in: query, required: true}", "{name: text, in: query}"),
		post("application/x-www-form-urlencoded", "{schema: {type: object, required: [token], properties: {token: {}, text: {}}}}"),
	} {
		s, api := publish(t, document, "omit: [token, tokken]")
		st.Contains(t, s.Tool("op").InputSchema(), "!oken")
		s.Call("op", `{"text":"hi"}`)
		st.Equal(t, api.Last().URL.RawQuery+api.Last().Body, "text=hi")
		st.Contains(t, s.Log(), "omit has an entry", "tokken")
	}
}

func TestAnObjectIsNotSentAsAJSONPatch(t *testing.T) {
	for _, document := range []string{
		"paths: {/x: {patch: {operationId: op, requestBody: {content: {application/json-patch+json: {schema: {type: object}}, application/merge-patch+json: {schema: {type: object}}}}}}}",
		"swagger: '2.0'\npaths: {/x: {patch: {operationId: op, consumes: [application/json-patch+json, application/merge-patch+json], parameters: [{in: body, name: b, schema: {type: object}}]}}}",
	} {
		s, api := publish(t, document)
		s.Call("op", `{"body":{"n":1}}`)
		st.Equal(t, api.Last().Header.Get("Content-Type"), "application/merge-patch+json")
	}
}

func TestDeclaredResponseHeadersAreAnAddedBlock(t *testing.T) {
	s, api := publish(t, "paths: {/x: {get: {operationId: op, responses: {200: {headers: {link: {}, Set-Cookie: {}, X-Absent: {}}}}}}}")
	api.Handle(func(w http.ResponseWriter, _ *http.Request) {
		for name, value := range map[string]string{"Link": "next", "Set-Cookie": "a=b", "X-Other": "c", "Content-Type": "application/json"} {
			w.Header().Set(name, value)
		}
		fmt.Fprint(w, "[1]")
	})
	st.Equal(t, s.Call("op", "{}").Result.JSON(),
		`{"content":[{"type":"text","text":"[1]"},{"type":"text","text":"Response headers:\nLink: next"}],"structuredContent":[1]}`)
}

func TestACallerChoosesAmongResponseTypes(t *testing.T) {
	const document = "paths: {/x: {get: {operationId: op, responses: {200: {content: {text/x-diff: {}, application/json: {}}}}}}}"
	s, api := publish(t, document)
	for args, want := range map[string]string{"{}": "application/json, */*;q=0.8", `{"accept":"text/x-diff"}`: "text/x-diff"} {
		s.Call("op", args)
		st.Equal(t, api.Last().Header.Get("Accept"), want)
	}
	s.Fails("op", `{"accept":"text/html"}`, "accept")
	s, _ = publish(t, document, "headers: {Accept: text/x-diff}")
	st.Contains(t, s.Tool("op").InputSchema(), "!accept")
}

func TestMarkedPathParametersKeepTheirSlashes(t *testing.T) {
	for _, document := range []string{
		get("/{p}/x", "{name: p, in: path, x-ms-skip-url-encoding: true}"),
		get("/{p}/x", "{name: p, in: path, x-multi-segment: true}"),
		get("/{+p}/x", "{name: p, in: path}"),
		get("/{p+}/x", "{name: p, in: path}"),
	} {
		s, api := publish(t, document)
		for value, want := range map[string]string{"a/b c": "/a/b%20c/x", "/a/b": "/a/b/x", "a?b/%2F": "/a%3Fb/%252F/x"} {
			s.Call("op", fmt.Sprintf(`{"p":%q}`, value))
			st.Equal(t, api.Last().URL.RequestURI(), want)
		}
		for _, value := range []string{"a/../b", "a/..", "a/./b", "//a", "a/", "/", `a/..\b`, "a/..;/b"} {
			s.Fails("op", fmt.Sprintf(`{"p":%q}`, value), "another path")
		}
	}
}

func TestALoneSecretTakesASchemeThatItCanSatisfy(t *testing.T) {
	for secret, want := range map[string]string{"s3cret": "key=s3cret", "a:b": "Basic YTpi"} {
		s, api := publish(t, schemes+"security: [{basic: []}, {query: []}]\n"+get("/x"), "auth: {secret: '"+secret+"'}")
		s.Call("op", "{}")
		st.Equal(t, credentials(api.Last()), want)
	}
}
