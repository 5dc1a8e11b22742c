package faults

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/toolfab/toolfab/internal/test/testapp"
)

// sizedAPI returns the URL of a document with two operations, of which fill
// answers with JSON of the size that it is given.
func sizedAPI(t *testing.T) string {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if size, err := strconv.Atoi(r.FormValue("size")); err == nil {
			fmt.Fprintf(w, `{"text":"%s"}`, strings.Repeat("a", size))
			return
		}
		fmt.Fprint(w, `{"openapi":"3.0.0","servers":[{"url":"/"}],"paths":{"/other":{"get":{"operationId":"other"}},
			"/fill":{"get":{"operationId":"fill","parameters":[{"name":"size","in":"query","schema":{"type":"integer"}}]}}}}`)
	}))
	t.Cleanup(api.Close)
	return api.URL + "/openapi.json"
}

func TestAnAPIsResultsWaitForMemory(t *testing.T) {
	t.Parallel()
	_, ann := listen(t, "bare", file(t, "limits: {memory: 64MiB}\nservices: {api: {openapi: %q}}", sizedAPI(t)), freeAddresses(t, 1)[0])
	var calls sync.WaitGroup
	for range 12 {
		calls.Go(func() { ann.expect("api/fill", `{"size":2500000}`, `200 {"text":"aaa`) })
	}
	calls.Wait()
	ann.expect("api/fill", `{"size":5000000}`, "more than an eighth of limits.memory")
}

func TestHitsOfDepthAndResultAreCounted(t *testing.T) {
	t.Parallel()
	inventory := file(t, signedIn+"limits: {depth: 20, result: 4KiB}\nservices: {api: {openapi: %q}}", sizedAPI(t))
	_, anyone := listen(t, "bare", inventory, freeAddresses(t, 1)[0])
	ann, deep := anyone.signIn(inventory, "ann"), strings.Repeat("[", 30)+strings.Repeat("]", 30)
	ann.expect("api/fill", `{"size":5000}`, "limits.result")
	ann.expect("api/fill", deep, "limits.depth")
	testapp.Contains(t, answer(ann.send(t.Context(), http.MethodPost, "/mcp", `{"params":`+deep+`}`)), "limits.depth")
	testapp.Contains(t, ann.metrics(), `{limit="limits.result"} 1`)
	testapp.Contains(t, ann.metrics(), `{limit="limits.depth"} 2`)
}

func TestHitsOfToolsAreCounted(t *testing.T) {
	t.Parallel()
	upstream := freeAddresses(t, 1)[0]
	listen(t, "toolfab", file(t, "name: upstream"), upstream)
	for _, services := range []string{
		fmt.Sprintf("api: {openapi: %q}", sizedAPI(t)),
		fmt.Sprintf("up: {url: 'http://%s/mcp/lab'}", upstream),
		"a: {tasks: {one: {description: One., run: [echo]}}}, b: {tasks: {two: {description: Two., run: [echo]}}}",
	} {
		gateway, _ := listen(t, "bare", file(t, "limits: {tools: 1}\nservices: {%s}", services), freeAddresses(t, 1)[0])
		gateway.await(t, "limit=limits.tools")
	}
}
