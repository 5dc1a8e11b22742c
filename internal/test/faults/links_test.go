package faults

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

func TestLinks(t *testing.T) {
	sideBySide(t, map[string]func(*testing.T){
		"one result on a slow link":   slowLink(1, `{"text":"0123456789","times":120000}`),
		"many results on a slow link": slowLink(20, `{"text":"0123456789","times":6000}`),
		"a request on a slow link":    slowLink(1, `{"text":"0123"`+strings.Repeat(" ", 1200000)+"}"),
		"a link that stalls":          stalledLink,
		"a hub that has just started": restartedHub,
	})
}

// A proxy passes TCP both ways at a fixed rate.
type proxy struct {
	bytesPerSecond int
	stall          sync.RWMutex // nothing reaches the client while this is locked
}

func (p *proxy) before(t *testing.T) func(server string) string {
	return func(server string) string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close() })
		go func() {
			for {
				client, err := listener.Accept()
				if err != nil {
					return
				}
				upstream, err := net.Dial("tcp", server)
				if err != nil {
					client.Close()
					continue
				}
				go p.copy(client, upstream, p.stall.RLocker())
				go p.copy(upstream, client, new(sync.Mutex))
			}
		}()
		return listener.Addr().String()
	}
}

// copy ends with the processes at either end.
func (p *proxy) copy(to, from net.Conn, gate sync.Locker) {
	defer to.Close()
	for buffer := make([]byte, 4<<10); ; {
		n, err := from.Read(buffer)
		time.Sleep(time.Duration(n) * time.Second / time.Duration(p.bytesPerSecond))
		gate.Lock()
		_, failed := to.Write(buffer[:n])
		gate.Unlock()
		if err != nil || failed != nil {
			return
		}
	}
}

const megabit = 125_000

// slowLink sends more than a worker's silence allows for, beside a call that lasts as long.
func slowLink(calls int, args string) func(*testing.T) {
	return func(t *testing.T) {
		s := newSite(t, "", (&proxy{bytesPerSecond: megabit}).before(t))
		var running sync.WaitGroup
		running.Go(func() { s.expect("lab/once", `{"mark":"long","millis":9000}`, `200 "did long"`) })
		for range calls {
			running.Go(func() { s.expect("lab/echo", args, `200 "0123`) })
		}
		running.Wait()
	}
}

// No clock on the worker can show that these requests are old.
func stalledLink(t *testing.T) {
	link, ledger := &proxy{bytesPerSecond: 100 * megabit}, filepath.Join(t.TempDir(), "ledger")
	s := newSite(t, "", link.before(t))
	link.stall.Lock()
	s.failWrites(ledger)
	link.stall.Unlock()
	s.expectNoWrites(ledger)
}

// failWrites makes calls that the worker does not hear in time.
func (s *site) failWrites(ledger string) {
	var calls sync.WaitGroup
	for range 20 {
		calls.Go(func() {
			s.expect("lab/once", fmt.Sprintf(`{"ledger":%q,"mark":"late"}`, ledger), "the call did not run")
		})
	}
	calls.Wait()
}

func (s *site) expectNoWrites(ledger string) {
	eventually(s.t, "the worker back", func() bool {
		return strings.HasPrefix(s.call("lab/once", fmt.Sprintf(`{"ledger":%q,"mark":"fresh","millis":200}`, ledger)), "200")
	})
	if lines, _ := os.ReadFile(ledger); strings.Contains(string(lines), "late") {
		s.t.Errorf("calls ran that had been given up:\n%s", lines)
	}
}

func restartedHub(t *testing.T) {
	link := &proxy{bytesPerSecond: 100 * megabit}
	s := newSite(t, "", link.before(t))
	s.hub.kill()
	link.stall.Lock() // so that the worker is certainly not back first
	listen(t, "bare", s.inventory, s.address)
	time.AfterFunc(200*time.Millisecond, link.stall.Unlock)
	var calls sync.WaitGroup
	calls.Go(func() { s.expect("lab/echo", `{"text":"a"}`, `200 "a"`) })
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"arguments":{"text":"back"},` +
		`"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`
	for path, name := range map[string]string{"/mcp": "service_lab__task_echo", "/mcp/lab": "echo"} {
		calls.Go(func() {
			got := answer(s.send(t.Context(), "POST", path, fmt.Sprintf(call, name), "Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", "tools/call", "Mcp-Name", name))
			if !strings.Contains(got, `"text":"back"`) {
				t.Errorf("%s gave %s", path, got)
			}
		})
	}
	calls.Wait()
	s.expect("lab/nothing", "", "404 ")
}
