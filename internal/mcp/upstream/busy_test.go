package upstream_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/mcp/upstream"
	"github.com/toolfab/toolfab/internal/service"
)

// A throttled server is a transport, since a socket would stop the test's clock.
type throttled struct {
	busy    atomic.Bool
	refused atomic.Int64
}

func (s *throttled) RoundTrip(req *http.Request) (*http.Response, error) {
	if s.busy.Load() {
		s.refused.Add(1)
		return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"120"}}, Body: http.NoBody}, nil
	}
	body, _ := io.ReadAll(req.Body)
	m, _ := mcp.Parse(body)
	answer := fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"supportedVersions":[%q],"capabilities":{"tools":{}}}}`, m.ID, mcp.Stateless)
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(answer))}, nil
}

func TestBusyServerIsLeftAloneAndStaysListed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &throttled{}
		server.busy.Store(true)
		s := upstream.Start(upstream.Config{Client: mcp.ClientConfig{
			URL: "http://127.0.0.1/mcp", Transport: func(http.RoundTripper) http.RoundTripper { return server },
		}})
		defer s.Close()
		time.Sleep(119 * time.Second)
		if n := server.refused.Load(); n != 1 {
			t.Errorf("asked %d times within the wait", n)
		}
		server.busy.Store(false)
		time.Sleep(2 * time.Second)
		server.busy.Store(true)
		time.Sleep(time.Minute)
		if c := s.Catalog(); c.State != service.Ready || server.refused.Load() < 2 {
			t.Errorf("after %d refusals it is %s: %s", server.refused.Load(), c.State, c.Error)
		}
	})
}
