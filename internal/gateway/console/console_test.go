package console

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/search"
	"github.com/toolfab/toolfab/internal/service"
)

func TestIsLocal(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*http.Request)
		want   bool
	}{
		"loopback":        {func(*http.Request) {}, true},
		"IPv6":            {func(r *http.Request) { r.RemoteAddr, r.Host = "[::1]:5000", "[::1]:8001" }, true},
		"another machine": {func(r *http.Request) { r.RemoteAddr = "192.0.2.1:5000" }, false},
		"a public name":   {func(r *http.Request) { r.Host = "tools.example" }, false},
		"Forwarded":       {func(r *http.Request) { r.Header.Set("Forwarded", "for=192.0.2.1") }, false},
		"X-Forwarded-For": {func(r *http.Request) { r.Header.Set("X-Forwarded-For", "127.0.0.1") }, false},
		"X-Real-IP":       {func(r *http.Request) { r.Header.Set("X-Real-IP", "192.0.2.1") }, false},
		"HTTP/1.0":        {func(r *http.Request) { r.ProtoMinor = 0 }, false},
	} {
		r := httptest.NewRequest(http.MethodGet, "http://localhost:8001/", nil)
		r.RemoteAddr = "127.0.0.1:5000"
		c.change(r)
		if isLocal(r) != c.want {
			t.Errorf("%s: local is %v", name, !c.want)
		}
	}
}

func testIndex() *toolIndex {
	var entries []*publish.Entry
	var tools []*service.Tool
	for _, t := range [][3]string{
		{"git", "list_branches", "Show every branch."},
		{"git", "list", "Show the files."},
		{"shop", "refund", "Return a customer's money.\nMore on that."},
	} {
		tool := service.NewTool(service.Definition{Name: t[1], Description: t[2]})
		tools = append(tools, tool)
		entries = append(entries, &publish.Entry{Name: "service_" + t[0] + "__task_" + t[1], Service: t[0], OwnName: t[1], ShortName: t[1], Tool: tool})
	}
	ranking := search.New(tools)
	s, _ := newToolIndex(entries, func() *search.Index { return ranking })
	return s
}

func foundBy(s *toolIndex, query string) (tools []string) {
	for _, row := range s.find(query, func(*toolRow) bool { return true }) {
		tools = append(tools, row.Task)
	}
	return tools
}

func TestFind(t *testing.T) {
	s := testIndex()
	for query, want := range map[string]string{
		"":                          "[list_branches list refund]",
		"List":                      "[list list_branches]",
		"git bra":                   "[list_branches]",
		"returning money":           "[refund]",
		"service_shop__task_refund": "[refund]",
		"zebra":                     "[]",
	} {
		if got := fmt.Sprint(foundBy(s, query)); got != want {
			t.Errorf("%q found %s, want %s", query, got, want)
		}
	}
}

func FuzzFind(f *testing.F) {
	for _, seed := range []string{"", "list", "git/ list_", "\xff\x00 +", "money refund"} {
		f.Add(seed)
	}
	s := testIndex()
	f.Fuzz(func(t *testing.T, query string) {
		found := foundBy(s, query)
		if distinct := slices.Compact(slices.Sorted(slices.Values(found))); len(distinct) != len(found) {
			t.Errorf("%q found a tool twice: %v", query, found)
		}
	})
}
