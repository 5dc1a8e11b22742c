package mcp_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/mcp"
)

// Whatever a server prints about one call, the next gets its own answer.
func FuzzServerOutput(f *testing.F) {
	for _, seed := range []string{
		batch, nan, `{"jsonrpc":"2.0","id":ID,"method":"ping"}`, `{"jsonrpc":"2.0","id":ID,"result":{"resultType":"input_required","inputRequests":{"a":1}}}`,
		`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":ID,"_meta":{"io.modelcontextprotocol/subscriptionId":1}}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, output string) {
		near, far := net.Pipe()
		go func() {
			for in := bufio.NewScanner(far); in.Scan(); {
				id, rest, _ := strings.Cut(strings.TrimPrefix(in.Text(), `{"jsonrpc":"2.0","id":`), ",")
				result := `{"protocolVersion":"2025-03-26","status":"failed","structuredContent":"own"}`
				if strings.Contains(rest, `"name":"first"`) {
					_, _ = io.WriteString(far, strings.ReplaceAll(output, "ID", id)+"\n")
				}
				if strings.HasPrefix(rest, `"method"`) {
					fmt.Fprintf(far, `{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", id, result)
				}
			}
		}()
		c := connect(t, mcp.ClientConfig{Pipe: near, Protocol: "2025-03-26", MaxResult: 300})
		if got := call(briefly(t), c, "first"); strings.Contains(got, "deadline exceeded") {
			t.Errorf("the first call hung")
		}
		if got := call(briefly(t), c, "second"); got != `"own"` && !strings.Contains(output, "3") { // 3 is the second call's id
			t.Errorf("the second call got %s", got)
		}
	})
}
