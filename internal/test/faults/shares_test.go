package faults

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestShares(t *testing.T) {
	sideBySide(t, map[string]func(*testing.T){
		"a hung service on a worker":  hungService,
		"batches of a user who left":  abandonedBatches,
		"large requests that stall":   stalledRequests,
		"responses that nobody reads": unreadResponses,
		"large results at once":       resultsTogether,
		"a server that stops reading": deafServer,
	})
}

const signedIn = "gateway: {auth: {tokens: true, metrics_token: for-scrapers}}\n"

func hungService(t *testing.T) {
	s, ledger := newSite(t, "worker: {max_calls: 16}", directly), filepath.Join(t.TempDir(), "ledger")
	for range 24 {
		go s.call("lab/once", fmt.Sprintf(`{"ledger":%q,"mark":"hung","millis":600000}`, ledger))
	}
	s.worker.await(t, "worker.max_calls")
	eventually(t, "three quarters running", func() bool {
		lines, _ := os.ReadFile(ledger)
		return strings.Count(string(lines), "hung") == 12
	})
	s.expect("nornir/cli", `{"commands":["show version"]}`, "200 ")
	if n := strings.Count(s.worker.said(), "worker.max_calls"); n != 1 {
		t.Errorf("the limit was logged %d times", n)
	}
}

func abandonedBatches(t *testing.T) {
	inventory := file(t, signedIn+"limits: {calls: 100}")
	hub, anyone := listen(t, "two", inventory, freeAddresses(t, 1)[0])
	ann, bob := anyone.signIn(inventory, "ann"), anyone.signIn(inventory, "bob")
	resp, err := ann.send(t.Context(), http.MethodPost, "/mcp/lab", `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-03-26"}}`)
	if got := answer(resp, err); !strings.HasPrefix(got, "200") {
		t.Fatal(got)
	}
	calls := make([]string, 200)
	for i := range calls {
		calls[i] = fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"once","arguments":{"millis":600000}}}`, i)
	}
	// The batch is sent again until its share is full, and each time its client leaves.
	eventually(t, "the user's share taken", func() bool {
		batch, err := ann.send(t.Context(), http.MethodPost, "/mcp/lab", "["+strings.Join(calls, ",")+"]", "Mcp-Session-Id", resp.Header.Get("Mcp-Session-Id"))
		if err != nil {
			t.Fatal(err)
		}
		batch.Body.Close()
		return strings.Contains(bob.metrics(), "toolfab_requests_open 75\n")
	})
	ann.expect("lab/echo", `{"text":"a"}`, "limits.calls")
	eventually(t, "the refusals sent", func() bool { return strings.HasPrefix(ann.call("nornir/cli", `{"commands":[]}`), "200") })
	bob.expect("lab/echo", `{"text":"a"}`, `200 "a"`)
	if n := strings.Count(hub.said(), "limits.calls"); n != 1 || !strings.Contains(bob.metrics(), `toolfab_limit_hits_total{limit="limits.calls"}`) {
		t.Errorf("the limit was logged %d times, and the metrics are:\n%s", n, bob.metrics())
	}
}

func stalledRequests(t *testing.T) {
	const size = 256 << 10
	inventory := file(t, signedIn+"limits: {request: %d}", size)
	hub, anyone := listen(t, "two", inventory, freeAddresses(t, 1)[0])
	ann, bob := anyone.signIn(inventory, "ann"), anyone.signIn(inventory, "bob")
	for range 20 {
		conn, err := net.Dial("tcp", ann.address)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		fmt.Fprintf(conn, "POST /api/lab/echo HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%*s", ann.address, ann.token, size, size-1, "")
	}
	hub.await(t, "limits.request")
	bob.expect("lab/once", fmt.Sprintf(`{"mark":"b"%*s}`, size-100, ""), `200 "did b"`)
}

func unreadResponses(t *testing.T) {
	inventory := file(t, signedIn+"limits: {memory: 256MiB}")
	_, anyone := listen(t, "two", inventory, freeAddresses(t, 1)[0])
	ann, bob := anyone.signIn(inventory, "ann"), anyone.signIn(inventory, "bob")
	const large = `{"text":"0123456789","times":1000000}`
	var unread []io.Closer
	for range 6 {
		resp, err := ann.send(t.Context(), http.MethodPost, "/api/lab/echo", large)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		if resp.StatusCode == http.StatusOK {
			unread = append(unread, resp.Body)
		}
	}
	if len(unread) != 3 { // two in her share of 32 MiB, and the spare
		t.Errorf("%d responses of 10 MB are held", len(unread))
	}
	ann.expect("lab/echo", large, "limits.memory")
	bob.expect("lab/echo", `{"text":"0123456789","times":100000}`, `200 "0123`)
	for _, body := range unread {
		body.Close()
	}
	eventually(t, "the memory freed", func() bool { return strings.HasPrefix(ann.call("lab/echo", large), "200") })
}

func resultsTogether(t *testing.T) {
	addresses := freeAddresses(t, 2)
	listen(t, "toolfab", file(t, "name: upstream"), addresses[0])
	gateway, ann := listen(t, "bare", file(t, "limits: {memory: 192MiB}\nservices: {up: {url: 'http://%s/mcp/lab'}}", addresses[0]), addresses[1])
	var calls sync.WaitGroup
	for range 12 {
		calls.Go(func() { ann.expect("up/echo", `{"text":"0123456789","times":1000000}`, `200 "0123`) })
	}
	calls.Wait()
	if peak := gateway.peakMemory(); peak > 192*memoryFactor {
		t.Errorf("the gateway took %d MiB", peak)
	}
}

// serveDeaf is an MCP server on stdio that reads nothing after its first call.
func serveDeaf() {
	results := map[string]string{
		"initialize": `{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}`,
		"tools/list": `{"tools":[{"name":"store","inputSchema":{"type":"object"}}]}`,
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var request struct {
			ID     json.RawMessage
			Method string
		}
		if json.Unmarshal(lines.Bytes(), &request) != nil || request.Method == "tools/call" {
			break
		} else if result := results[request.Method]; result != "" {
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", request.ID, result)
		}
	}
	for parent := os.Getppid(); os.Getppid() == parent; {
		time.Sleep(100 * time.Millisecond)
	}
}

func deafServer(t *testing.T) {
	self, _ := os.Executable()
	inventory := file(t, "limits: {memory: 192MiB}\nservices: {deaf: {command: %q, env: {%s: deaf}, protocol: '2025-11-25', timeout: 20ms}}", self, roleVariable)
	gateway, ann := listen(t, "bare", inventory, freeAddresses(t, 1)[0])
	args := fmt.Sprintf(`{"data":"%s"}`, strings.Repeat("a", 8<<20))
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	for range 30 {
		if got := answer(ann.send(ctx, http.MethodPost, "/api/deaf/store", args)); !strings.HasPrefix(got, "504") {
			t.Fatalf("got %.300s", got)
		}
	}
	if peak := gateway.peakMemory(); peak > 192*memoryFactor {
		t.Errorf("the gateway took %d MiB", peak)
	}
}
