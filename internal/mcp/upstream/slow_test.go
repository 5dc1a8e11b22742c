package upstream_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/mcp/upstream"
)

// A slowLister answers no list but that of its tools.
type slowLister struct{}

func (slowLister) RoundTrip(req *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(req.Body)
	m, _ := mcp.Parse(body)
	if m.Method != mcp.Discover && m.Method != mcp.ListTools {
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	const result = `{"supportedVersions":["` + mcp.Stateless + `"],"capabilities":{"tools":{},"prompts":{},"resources":{}},"tools":[{"name":"a","inputSchema":{"type":"object"}}]}`
	answer := fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, m.ID, result)
	return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: io.NopCloser(strings.NewReader(answer))}, nil
}

func TestUnansweredListsShareOneWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := upstream.Start(upstream.Config{Client: mcp.ClientConfig{
			URL: "http://127.0.0.1/mcp", Transport: func(http.RoundTripper) http.RoundTripper { return slowLister{} },
		}})
		defer s.Close()
		time.Sleep(16 * time.Second)
		if c := s.Catalog(); len(c.Tools) != 1 {
			t.Errorf("it is %s, with %d tools: %s", c.State, len(c.Tools), c.Error)
		}
	})
}
