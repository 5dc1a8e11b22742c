package openapi_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/service"
	st "github.com/toolfab/toolfab/internal/test/testapp"
)

func TestEmptyAndBinaryResponsesBecomeResults(t *testing.T) {
	s, api := publish(t, get("/x"))
	for _, c := range []struct {
		status                  int
		contentType, body, want string
	}{
		{204, "application/json", "", `[{"type":"text","text":"204 No Content"}]}`},
		{200, "application/hal+json", "[1,\n 2]", `[{"type":"text","text":"[1,2]"}],"structuredContent":[1,2]}`},
		{200, "application/json", "{oops", `[{"type":"text","text":"{oops"}]}`},
		{200, "text/plain; charset=ISO-8859-1", "caf\xe9", `[{"type":"text","text":"café"}]}`},
		{200, "image/png", "\x00\xff", `[{"type":"image","data":"AP8=","mimeType":"image/png"}]}`},
		{200, "audio/wav", "\x00\xff", `[{"type":"audio","data":"AP8=","mimeType":"audio/wav"}]}`},
		{200, "application/pdf", "%PDF", `[{"type":"resource","resource":{"uri":"` + api.URL + `/x","mimeType":"application/pdf","blob":"JVBERg=="}}]}`},
		{200, "text/plain", "\x00\xff", `[{"type":"resource","resource":{"uri":"` + api.URL + `/x","mimeType":"text/plain","blob":"AP8="}}]}`},
	} {
		api.Answer(c.status, c.contentType, c.body)
		st.Equal(t, s.Call("op", "{}").Result.JSON(), `{"content":`+c.want)
	}
}

func TestAnHTTPErrorIsAToolError(t *testing.T) {
	s, api := publish(t, "paths: {/x: {delete: {operationId: op}}}")
	api.Answer(503, "application/json", `{"reason":"closed"}`)
	s.Fails("op", "{}", "503 Service Unavailable", `{"reason":"closed"}`)
	if n := len(api.Requests()); n != 1 {
		t.Errorf("a DELETE was sent %d times", n)
	}
}

func TestCallsAreBounded(t *testing.T) {
	api := st.NewAPI(t)
	s := st.Start(t, "{openapi: api.yaml, timeout: 300ms, base_url: '"+api.URL+"'}\nlimits: {result: 1KB}", st.Files{"api.yaml": header + get("/x")})
	api.Answer(200, "text/plain", strings.Repeat("x", 2000))
	s.Fails("op", "{}", "limits.result")
	api.Handle(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	if _, err := s.Do(t.Context(), "op", "{}"); err == nil || service.AsError(err).Code != service.CodeTimeout {
		t.Errorf("got %v", err)
	}
}

func TestASuccessDoesNotRepeatTheCredential(t *testing.T) {
	api := st.NewAPI(t)
	s := st.Start(t, "{openapi: api.yaml, base_url: '"+api.URL+"', auth: {secret: k-0123456789, query: appid}, headers: {X-Version: '2022-11-28'}}", st.Files{"api.yaml": header + get("/x")})
	api.Answer(200, "application/json", `{"next":"/x?appid=k-0123456789","since":"2022-11-28"}`)
	st.Equal(t, s.Call("op", "{}").Value(), `{"next":"/x?appid=[REDACTED]","since":"2022-11-28"}`)
	api.Handle(func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Location", r.RequestURI) })
	st.Equal(t, s.Call("op", "{}").Text(), "200 OK\nLocation: /x?appid=[REDACTED]")
}
