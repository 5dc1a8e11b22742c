package openapi_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/service"
	st "github.com/toolfab/toolfab/internal/test/testapp"
)

func TestOperationsGetLegalToolNames(t *testing.T) {
	long := strings.Repeat("x", 70)
	document := fmt.Sprintf(`paths:
  /a: {get: {operationId: repos/get}, put: {operationId: repos_get}, post: {operationId: Keep-This_1}, patch: {operationId: v1.list}}
  /b/{id}: {parameters: [{name: id, in: path}], get: {}, put: {}, post: {operationId: %s1}, delete: {operationId: %[1]s2}}`, long)
	s, api := publish(t, document, `names: {v1.list: list, "PUT /b/{id}": replace, gone: x}`)
	names := s.Catalog().ToolNames()
	st.Equal(t, strings.Join(names[1:6], " "), "repos_get Keep-This_1 list get_b_id replace")
	if len(names) != 8 || len(names[6]) != 64 || !strings.HasPrefix(names[0], "repos_get_") {
		t.Fatalf("names: %q", names)
	}
	s.Call(names[7], `{"id":1}`)
	st.Equal(t, api.Last().Method, "DELETE")
	st.Contains(t, s.Log(), "name=gone")
	st.Equal(t, strings.Join(s.Tool("replace").Names(), " "), "replace put_b_id")
	excluded, _ := publish(t, document, `names: {"PUT /b/{id}": replace}, exclude: {names: put_b_id}`)
	st.Equal(t, fmt.Sprint(len(excluded.Catalog().Tools)), "7")
	twice, _ := publish(t, "paths: {/a: {get: {operationId: x}, put: {operationId: x}}}")
	st.Equal(t, strings.Join(twice.Catalog().ToolNames(), " "), "x x_put_a")
	filtered, _ := publish(t, document, "include: {methods: get}")
	st.Equal(t, filtered.Catalog().ToolNames()[0], names[0])
}

func TestFiltersChooseOperations(t *testing.T) {
	const document = `paths:
  /pets:
    get: {operationId: listPets, tags: [pets], responses: {200: {description: Swamp}}}
    post: {operationId: addPet, tags: [pets, admin]}
  /users/me: {get: {operationId: users/me}}`
	for keys, want := range map[string]string{
		"include: {tags: pets}":                          "listPets addPet",
		"include: {tags: pets, methods: [get]}":          "listPets",
		"include: {paths: '/users/*'}":                   "users_me",
		"include: {names: ['users/*', 'list*']}":         "listPets users_me",
		"exclude: {tags: admin, names: users_me}":        "listPets",
		"include: {tags: pets}, exclude: {methods: GET}": "addPet",
	} {
		s, _ := publish(t, document, keys)
		st.Equal(t, strings.Join(s.Catalog().ToolNames(), " "), want)
		st.Contains(t, s.Catalog().Tools[0].Def.JSON(), "!Swamp")
		st.Contains(t, s.Log(), "API loaded", "bytes=")
	}
}

func TestHintsComeFromTheMethod(t *testing.T) {
	s, _ := publish(t, "paths: {/x: {get: {summary: Read, deprecated: true, tags: [a]}, post: {}, put: {}, patch: {}, delete: {}, trace: {}}}")
	for name, want := range map[string]string{
		"get_x":    `{"readOnlyHint":true,"destructiveHint":false,"idempotentHint":true,"openWorldHint":true}`,
		"post_x":   `{"readOnlyHint":false,"idempotentHint":false,"openWorldHint":true}`,
		"patch_x":  `{"readOnlyHint":false,"destructiveHint":true,"idempotentHint":false,"openWorldHint":true}`,
		"delete_x": `{"readOnlyHint":false,"destructiveHint":true,"idempotentHint":true,"openWorldHint":true}`,
	} {
		st.Equal(t, s.Tool(name).Def.Get("annotations"), want)
	}
	st.Equal(t, s.Tool("get_x").Description()+s.Tool("get_x").Tags[0], "Deprecated.\n\nReada")
	st.Contains(t, s.Log(), "TRACE /x")
}

func refersTo(name, ref string) string {
	return fmt.Sprintf("  /%s: {get: {operationId: %[1]s, parameters: [{$ref: %q}]}}\n", name, ref)
}

func TestReferencesStayInTheFolder(t *testing.T) {
	const private = "{name: private, in: query}"
	elsewhere := st.NewAPI(t)
	dir := st.Files{
		"private.yaml":         private,
		"api/parts/page.yaml":  "page: {name: page, in: query, schema: {$ref: '../my types.json#/count'}}",
		"api/my types.json":    `{"count": {"$ref": "main.yaml#/components/schemas/Count"}}`,
		"api/parts/other.yaml": "get: {operationId: item}",
	}.Write(t)
	linked := os.Symlink(filepath.Join(dir, "private.yaml"), filepath.Join(dir, "api", "link.yaml")) == nil // Windows may refuse
	document := header + "components: {schemas: {Count: {type: integer}}}\npaths:\n  /item: {$ref: parts/other.yaml}\n" +
		refersTo("near", "./parts/page.yaml#/page") + refersTo("up", "../private.yaml") + refersTo("escaped", "%2e%2e/private.yaml") +
		refersTo("absolute", filepath.ToSlash(filepath.Join(dir, "private.yaml"))) + refersTo("file", "file:///private.yaml") +
		refersTo("link", "link.yaml") + refersTo("web", elsewhere.URL+"/p.yaml") + refersTo("folder", "parts")
	if err := os.WriteFile(filepath.Join(dir, "api", "main.yaml"), []byte(document), 0o600); err != nil {
		t.Fatal(err)
	}
	s := st.Try(t, dir, fmt.Sprintf("{openapi: api/main.yaml, base_url: %q}", elsewhere.URL))
	st.Equal(t, strings.Join(s.Catalog().ToolNames(), " "), "item near")
	st.Contains(t, s.Tool("near").InputSchema(), `"page":{"type":"integer"}`)
	if strings.Count(s.Log(), "outside the document's folder") != 5 || linked && !strings.Contains(s.Log(), "escapes") || len(elsewhere.Requests()) > 0 {
		t.Error(s.Log())
	}
}

func TestReferencesStayAtTheOrigin(t *testing.T) {
	home, elsewhere := st.NewAPI(t), st.NewAPI(t)
	home.Handle(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/docs/api.yaml":
			fmt.Fprint(w, header+"paths:\n"+refersTo("near", "../p.yaml")+refersTo("far", elsewhere.URL+"/p.yaml")+
				refersTo("moved", "/moved.yaml")+refersTo("file", "file:///p.yaml")+refersTo("gone", "gone.yaml"))
		case "/p.yaml":
			fmt.Fprint(w, "{name: p, in: query}")
		case "/moved.yaml":
			http.Redirect(w, r, elsewhere.URL+"/p.yaml", http.StatusFound)
		default:
			http.NotFound(w, r)
		}
	})
	s := st.Start(t, "{openapi: '"+home.URL+"/docs/api.yaml'}", nil)
	st.Equal(t, strings.Join(s.Catalog().ToolNames(), " "), "near")
	if len(elsewhere.Requests()) > 0 {
		t.Error("another origin was asked")
	}
}

func TestBadDocumentsSaySo(t *testing.T) {
	bomb := []byte(header + "a0: &a0 [x, x, x, x, x, x, x, x]\n")
	for i := range 12 {
		bomb = fmt.Appendf(bomb, "a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	for _, c := range []struct{ name, text, limits, want string }{
		{"empty", "", "", "no OpenAPI document"},
		{"a page", "<!doctype html><title>Docs</title>", "", "not a page that shows it"},
		{"other JSON", `{"name":"x"}`, "", "neither an openapi nor a swagger key"},
		{"broken", "openapi: 3.0.0\npaths: {", "", "line "},
		{"binary", "\x89PNG\x00\xff", "", "no API document"},
		{"old", "swagger: '1.2'", "", "convert it"},
		{"alias bomb", string(bomb), "", "aliases expand"},
		{"deep", strings.Repeat("[", 300) + strings.Repeat("]", 300), "", "limits.depth"},
		{"large", header + get("/x"), "document: 20", "limits.document"},
		{"many", header + "servers: [{url: 'http://127.0.0.1'}]\npaths: {/x: {get: {}, put: {}}}", "tools: 1", "limits.tools"},
		{"copied", header + "servers: [{url: 'http://127.0.0.1'}]\n" + post("application/json", "{schema: {allOf: [{}, {}, {}, {}, {}, {}, {}, {}]}}"), "document: 1000", "schemas grow past"},
		{"no address", header + get("/x"), "", "give the service a base_url"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := st.Try(t, st.Files{"api.yaml": c.text}.Write(t), "{openapi: api.yaml}\nlimits: {"+c.limits+"}")
			st.Contains(t, s.Catalog().Error, c.want)
			if _, err := s.Do(t.Context(), "op", "{}"); err == nil || service.AsError(err).Code != service.CodeUnavailable {
				t.Errorf("a call gave %v", err)
			}
		})
	}
}

func TestAFailingURLIsTriedAgain(t *testing.T) {
	api := st.NewAPI(t)
	api.Answer(503, "text/html", "<h1>Later</h1>")
	s := st.Try(t, t.TempDir(), "{openapi: '"+api.URL+"/api.yaml?token=hunter2'}")
	st.Contains(t, s.Catalog().Error+s.Log(), "503", "!hunter2", "!Later")
	api.Answer(200, "text/yaml", header+get("/x"))
	s.Await(service.Ready)
	s.Call("op", "{}")
}

func TestAReloadReadsAChangedDocument(t *testing.T) {
	s, api := publish(t, get("/x"))
	dir := filepath.Dir(s.Inventory.Path)
	if err := os.WriteFile(filepath.Join(dir, "api.yaml"), []byte(header+get("/moved")), 0o600); err != nil {
		t.Fatal(err)
	}
	inv, err := st.Load(t, dir, fmt.Sprintf("{openapi: api.yaml, base_url: %q}", api.URL))
	if err != nil || s.Host.Reload(t.Context(), inv, func() error { return nil }) != nil {
		t.Fatal(err)
	}
	s.Service = s.Host.Get("s")
	s.Call("op", "{}")
	st.Equal(t, api.Last().RequestURI, "/moved")
}

func TestNothingOfTheDocumentIsKept(t *testing.T) {
	const size = 16 << 20
	live := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the first only retires what pools hold
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	dir := st.Files{"api.json": `{"openapi":"3.1.0","x-unused":"` + strings.Repeat("x", size) + `","paths":{"/x/{p}":{"post":{"tags":["a"],
		"parameters":[{"name":"p","in":"path","schema":{"enum":[1]}}],"requestBody":{"content":{"application/json":{"schema":{"default":1}}}}}}}}`}.Write(t)
	before := live()
	s := st.Try(t, dir, "{openapi: api.json, base_url: 'http://127.0.0.1', auth: {secret: s3cret}}")
	if grown := live() - before; grown > size/2 {
		t.Errorf("%d bytes stay in use", grown)
	}
	s.Tool("post_x_p")
}

func TestAnOperationIDInAnotherScriptGivesWayToTheRoute(t *testing.T) {
	s, _ := publish(t, `paths: {/users: {get: {operationId: 获取用户}, post: {operationId: " addUser "}}}`)
	st.Equal(t, strings.Join(s.Catalog().ToolNames(), " "), "get_users addUser")
}
