package openapi_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
	st "github.com/toolfab/toolfab/internal/test/testapp"
)

func TestParametersFollowStyleAndExplode(t *testing.T) {
	values := []string{`"a b"`, `["a","b,c"]`, `{"r":1,"g":false}`}
	for _, c := range []struct {
		parameter string
		want      [3]string
	}{
		{"in: path", [3]string{"/x/a%20b", "/x/a,b%2Cc", "/x/r,1,g,false"}},
		{"in: path, explode: true", [3]string{"/x/a%20b", "/x/a,b%2Cc", "/x/r=1,g=false"}},
		{"in: path, style: label", [3]string{"/x/.a%20b", "/x/.a,b%2Cc", "/x/.r,1,g,false"}},
		{"in: path, style: label, explode: true", [3]string{"/x/.a%20b", "/x/.a.b%2Cc", "/x/.r=1.g=false"}},
		{"in: path, style: matrix", [3]string{"/x/;p=a%20b", "/x/;p=a,b%2Cc", "/x/;p=r,1,g,false"}},
		{"in: path, style: matrix, explode: true", [3]string{"/x/;p=a%20b", "/x/;p=a;p=b%2Cc", "/x/;r=1;g=false"}},
		{"in: query", [3]string{"/x?p=a%20b", "/x?p=a&p=b%2Cc", "/x?r=1&g=false"}},
		{"in: query, explode: false", [3]string{"/x?p=a%20b", "/x?p=a,b%2Cc", "/x?p=r,1,g,false"}},
		{"in: query, style: spaceDelimited", [3]string{"/x?p=a%20b", "/x?p=a%20b%2Cc", "/x?p=r%201%20g%20false"}},
		{"in: query, style: pipeDelimited", [3]string{"/x?p=a%20b", "/x?p=a%7Cb%2Cc", "/x?p=r%7C1%7Cg%7Cfalse"}},
		{"in: query, style: deepObject", [3]string{"/x?p=a%20b", "/x?p%5B0%5D=a&p%5B1%5D=b%2Cc", "/x?p%5Br%5D=1&p%5Bg%5D=false"}},
		{"in: query, content: {application/json: {}}", [3]string{"/x?p=%22a%20b%22", "/x?p=%5B%22a%22%2C%22b%2Cc%22%5D", "/x?p=%7B%22r%22%3A1%2C%22g%22%3Afalse%7D"}},
		{"in: header", [3]string{"/xa b", "/xa,b,c", "/xr,1,g,false"}},
		{"in: header, explode: true", [3]string{"/xa b", "/xa,b,c", "/xr=1,g=false"}},
		{"in: cookie", [3]string{"/xp=a%20b", "/xp=a; p=b%2Cc", "/xr=1; g=false"}},
		{"in: cookie, explode: false", [3]string{"/xp=a%20b", "/xp=a,b%2Cc", "/xp=r,1,g,false"}},
	} {
		t.Run(c.parameter, func(t *testing.T) {
			path := "/x"
			if strings.Contains(c.parameter, "path") {
				path = "/x/{p}"
			}
			s, api := publish(t, get(path, "{name: p, schema: {}, "+c.parameter+"}"))
			for i, value := range values {
				s.Call("op", `{"p":`+value+`}`)
				got := api.Last()
				st.Equal(t, got.RequestURI+got.Header.Get("P")+got.Header.Get("Cookie"), c.want[i])
			}
		})
	}
}

func TestAllowReservedAddsNoParameter(t *testing.T) {
	s, api := publish(t, get("/x", "{name: p, in: query, allowReserved: true, schema: {type: string}}"))
	s.Call("op", `{"p":"a/b:c%20&admin=1#x 5%"}`)
	st.Equal(t, api.Last().RequestURI, "/x?p=a/b:c%20%26admin%3D1%23x%205%25")
}

func TestParametersGetLegalArgumentNames(t *testing.T) {
	long := strings.Repeat("n", 70)
	var parameters []string
	for _, name := range []string{"page[size]", "t<", "t>", "t_", long} {
		parameters = append(parameters, fmt.Sprintf("{name: %q, in: query, schema: {type: integer}}", name))
	}
	s, api := publish(t, get("/x", parameters...))
	input, _ := rawjson.Parse(s.Tool("op").InputSchema())
	args := input.Object("properties")
	for i, arg := range args {
		if args[i].Value = rawjson.Marshal(i); len(arg.Name) > 64 || strings.ContainsAny(arg.Name, "[]<>") {
			t.Errorf("model APIs refuse the name %q", arg.Name)
		}
	}
	st.Equal(t, args[3].Name, "t_")
	s.Call("op", string(args.JSON()))
	st.Equal(t, api.Last().URL.RawQuery, "page%5Bsize%5D=0&t%3C=1&t%3E=2&t_=3&"+long+"=4")
}

func TestClashingNamesAreToldApart(t *testing.T) {
	s, api := publish(t, `paths:
  /x/{id}:
    put:
      operationId: op
      parameters: [{name: id, in: path}, {name: id, in: query}, {name: body, in: query}]
      requestBody: {content: {application/json: {schema: {type: array}}}}`)
	s.Call("op", `{"id__path":1,"id__query":2,"body__query":3,"body":[4]}`)
	st.Equal(t, api.Last().RequestURI+" "+api.Last().Body, "/x/1?id=2&body=3 [4]")
	s.Fails("op", `{"id__path":1,"id":2}`, "id", "unknown field")
}

func TestPathValuesStayInTheirSegment(t *testing.T) {
	s, api := publish(t, get("/a b/é/{p}/z", "{name: p, in: path, schema: {type: string}}"))
	for _, value := range []string{``, `.`, `..`, `../admin`, `a\\..\\b`, `..;x`, `/`} {
		if reply := s.Fails("op", `{"p":"`+value+`"}`, "another path"); reply.Refusal != service.BadArguments {
			t.Errorf("%q: refusal %q", value, reply.Refusal)
		}
	}
	s.Fails("op", `{"p":null}`, "required")
	if n := len(api.Requests()); n > 0 {
		t.Fatalf("%d refused calls were sent", n)
	}
	rapid.Check(t, func(rt *rapid.T) {
		value := "v" + rapid.StringOf(rapid.RuneFrom([]rune("/?#%&@:{}p2F é\\\n"))).Draw(rt, "value")
		s.Call("op", `{"p":`+string(rawjson.Quote(value))+`}`)
		segments := strings.Split(api.Last().RequestURI, "/")
		if got, _ := url.PathUnescape(segments[3]); len(segments) != 5 || got != value || segments[1]+segments[2]+segments[4] != "a%20b%C3%A9z" {
			rt.Fatalf("sent %s", api.Last().RequestURI)
		}
	})
}

func TestTwoValuesCannotSpellAStepUp(t *testing.T) {
	s, _ := publish(t, get("/x/{a}{b}", "{name: a, in: path}", "{name: b, in: path}"))
	s.Fails("op", `{"a":".","b":"."}`, "another path")
}

func TestEveryParameterIsFound(t *testing.T) {
	s, api := publish(t, `paths:
  /x/{id}:
    parameters: [{$ref: '#/components/parameters/id'}, {name: x-tag, in: header, required: true}]
    get:
      operationId: op
      parameters:
        - {name: X-Tag, in: header}
        - {name: crumb, in: cookie}
        - {name: q, in: query, schema: {type: string}}
        - {name: Accept, in: header}
        - {name: Content-Type, in: header}
        - {name: Authorization, in: header}
        - {name: Host, in: header}
  /y/{lost}: {get: {operationId: orphan}}
components: {parameters: {id: {name: id, in: path}}}`)
	st.Equal(t, s.Tool("op").InputSchema(), `{"type":"object","properties":{"id":{},"X-Tag":{},"crumb":{},"q":{"type":"string"}},"required":["id"],"additionalProperties":false}`)
	s.Call("op", `{"id":1,"X-Tag":"t","crumb":"c; admin=1","q":null}`)
	got := api.Last()
	st.Equal(t, got.RequestURI+" "+got.Header.Get("X-Tag")+" "+got.Header.Get("Cookie"), "/x/1 t crumb=c%3B%20admin%3D1")
	s.Fails("op", `{"id":1,"X-Tag":"t\r\nX-Admin: 1"}`, "X-Tag", "line break")
	st.Contains(t, s.Log(), "orphan (GET /y/{lost})", "no path parameter")
}

func TestNumbersKeepTheirDigits(t *testing.T) {
	s, api := publish(t, `paths:
  /x/{id}:
    post:
      operationId: op
      parameters: [{name: id, in: path, schema: {type: integer, format: int64, default: 9007199254740993}}]
      requestBody:
        content:
          application/json:
            schema:
              properties: {ids: {type: array, items: {type: integer}}, rate: {type: number}, code: {type: [string, integer]}}`)
	st.Contains(t, s.Tool("op").InputSchema(), `"default":9007199254740993`)
	api.Answer(200, "application/json", `{"id": 9223372036854775807}`)
	reply := s.Call("op", `{"id":"9007199254740993","ids":[1.234567e+06,5.0,"-9223372036854775808"],"rate":0.10,"code":"7"}`)
	st.Equal(t, api.Last().RequestURI+" "+api.Last().Body, `/x/9007199254740993 {"ids":[1234567,5,-9223372036854775808],"rate":0.10,"code":"7"}`)
	st.Equal(t, reply.Value(), `{"id":9223372036854775807}`)
	s.Fails("op", `{"id":"1x"}`, "must be an integer")
	s.Fails("op", `{"id":1.5}`, "must be an integer")
}

func TestBaseURLIsResolved(t *testing.T) {
	api, other := st.NewAPI(t), st.NewAPI(t)
	document := header + fmt.Sprintf(`servers: [{url: "{root}/{v}/", variables: {root: {default: %q}, v: {default: v1}}}]
paths:
  /doc: {get: {operationId: doc}}
  /item:
    servers: [{url: "%[1]s/v2"}]
    get: {operationId: item}
    put: {operationId: own, servers: [{url: "%s/v3"}]}
  /open: {get: {operationId: open, servers: [{url: "https://{tenant}.invalid/v4"}]}}`, api.URL, other.URL)
	for baseURL, want := range map[string]string{
		"":                     "/v1/doc /v2/item /v3/item",
		api.URL:                "/v1/doc /v2/item /v3/item",
		api.URL + "/":          "/v1/doc /v2/item /v3/item",
		api.URL + "/.":         "/doc /item /item",
		api.URL + "/v1/":       "/v1/doc /v1/item /v1/item",
		api.URL + "/p?stage=1": "/p/doc?stage=1 /p/item?stage=1 /p/item?stage=1",
		api.URL + "/p?k=a{b}c": "/p/doc?k=a%7Bb%7Dc /p/item?k=a%7Bb%7Dc /p/item?k=a%7Bb%7Dc",
	} {
		entry, last := fmt.Sprintf("{openapi: api.yaml, base_url: %q}", baseURL), api
		if baseURL == "" {
			entry, last = "{openapi: api.yaml}", other
		}
		s := st.Start(t, entry, st.Files{"api.yaml": document})
		var got []string
		for i, tool := range []string{"doc", "item", "own"} {
			s.Call(tool, "{}")
			got = append(got, []*st.API{api, api, last}[i].Last().RequestURI)
		}
		st.Equal(t, strings.Join(got, " "), want)
		switch baseURL {
		case "":
			st.Contains(t, s.Log(), "open (GET /open)", "base_url")
		case api.URL:
			s.Call("open", "{}")
			st.Equal(t, api.Last().RequestURI, "/v4/open")
		}
	}
	api.Answer(200, "text/yaml", header+"servers: [{url: ../v5}]\n"+get("/x"))
	st.Start(t, fmt.Sprintf("{openapi: '%s/a/docs/api.yaml?key=1'}", api.URL), nil).Call("op", "{}")
	st.Equal(t, api.Last().RequestURI, "/a/v5/x")
}

func TestAPathCannotChangeTheHost(t *testing.T) {
	s, api := publish(t, get("{p}?list#One", "{name: p, in: path}"))
	s.Call("op", `{"p":"@elsewhere.invalid"}`)
	st.Equal(t, api.Last().RequestURI, "/%40elsewhere.invalid?list")
}

func TestRepeatedNamesCannotMultiplyACall(t *testing.T) {
	s, _ := publish(t, get("/x", "{name: p, in: query, style: deepObject}"))
	s.Fails("op", `{"p":{"`+strings.Repeat("k", 1<<16)+`":[`+strings.Repeat("1,", 1<<10)+`1]}}`, "limits.request")
}
