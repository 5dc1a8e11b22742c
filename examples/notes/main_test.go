package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

type bearer string

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultTransport.RoundTrip(r)
}

func TestTheSitesUsersGetTheirOwnNotesOverMCP(t *testing.T) {
	s := newSite(map[string]string{"u1": "token-1", "u2": "token-2"})
	mux := s.routes()
	if err := addMCP(mux, s); err != nil {
		t.Fatal(err)
	}
	web := httptest.NewServer(mux)
	defer web.Close()
	call := func(token bearer, name string, args any) (string, error) {
		transport := &mcp.StreamableClientTransport{Endpoint: web.URL + "/mcp", HTTPClient: &http.Client{Transport: token}}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
		if err != nil {
			return "", err
		}
		defer session.Close()
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: name, Arguments: args})
		if err != nil {
			return "", err
		}
		return result.Content[0].(*mcp.TextContent).Text, nil
	}
	if _, err := call("token-1", "add_note", note{"milk"}); err != nil {
		t.Fatal(err)
	}
	for token, want := range map[bearer]string{"token-1": `[{"text":"milk"}]`, "token-2": `[]`} {
		if got, err := call(token, "list_notes", nil); got != want {
			t.Errorf("%s: got %s, %v, want %s", token, got, err, want)
		}
	}
	if _, err := call("wrong", "list_notes", nil); err == nil || !strings.Contains(err.Error(), "Unauthorized") {
		t.Errorf("a stranger got %v", err)
	}
	response, err := (&http.Client{Transport: bearer("token-1")}).Get(web.URL + "/notes")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if page, _ := io.ReadAll(response.Body); !strings.Contains(string(page), "milk") {
		t.Errorf("the site's own route shows %s", page)
	}
}
