package guard_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

const smallArgs = `{"host":"r1","command":"show ip interface brief"}`

const cliInput = `{"type":"object","properties":{"host":{"type":"string"},"command":{"type":"string"},"dry_run":{"type":"boolean","default":false}}}`

// fortyRules are sign-in, 20 call rules and 20 redactions, all of which apply to every call.
func fortyRules() string {
	var calls, results strings.Builder
	for i, word := range strings.Fields("reload reboot erase delete format debug commit clear telnet bash " +
		"configure install request zeroize shutdown copy write restart upgrade rollback") {
		rule := []string{`type: regex, match: '(?im)^\s*%s\b.*'`, "type: contains, match: %s", "type: equals, match: %s"}[i%3]
		fmt.Fprintf(&calls, "\n      - {service: '*', task: '*', field: %s, %s}", []string{"command", "'*'"}[i%2], fmt.Sprintf(rule, word))
	}
	for word := range strings.FieldsSeq("password secret community token psk md5 passphrase credential apikey bearer " +
		"cookie session private shadow keystring radius tacacs signature license pin") {
		fmt.Fprintf(&results, "\n      - {service: '*', task: '*', type: replace, match: '(?i)(\\b%s\\s*[=: ]\\s*)\\S+', replace: '\\1[X]'}", word)
	}
	return "  auth: {tokens: true}\n  tools:\n    guardrails:" + calls.String() + "\n    result_guardrails:" + results.String()
}

// bareServer is an MCP server that costs almost nothing.
func bareServer(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	message, _ := rawjson.Parse(body)
	result := `"content":[{"type":"text","text":"Interface  IP-Address  Status\nEthernet1  10.0.0.1  up"}]`
	switch message.Text("method") {
	case "server/discover":
		result = `"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}`
	case "tools/list":
		result = `"tools":[{"name":"cli","inputSchema":` + cliInput + `}]`
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete",%s}}`, message.Get("id"), result)
}

// BenchmarkGuardedThroughput reports the rate of small calls from 16 callers
// through the HTTP gateway with forty rules, as a share of that with no guards.
func BenchmarkGuardedThroughput(b *testing.B) {
	compareThroughput(b, "  audit: {output: none}", fortyRules())
}

// fiveConditions are all evaluated at every call, as none of them holds.
const fiveConditions = `
  tools:
    policy:
      - {when: '"interns" in user.groups && !tool.read_only', action: reject}
      - {when: '!args.?host.orValue("r0").startsWith("r")', action: reject}
      - {when: 'now.getHours("Europe/Berlin") > 24', action: reject}
      - {when: 'has(user.claims.contractor) && !args.dry_run', action: reject}
      - {when: 'args.command.matches("^re(load|boot)")', action: reject}`

// BenchmarkConditionsThroughput is the same for five conditions, as a share of
// the rate with sign-in alone.
func BenchmarkConditionsThroughput(b *testing.B) {
	const signIn = "  auth: {tokens: true}"
	compareThroughput(b, signIn, signIn+fiveConditions)
}

func compareThroughput(b *testing.B, without, with string) {
	server := httptest.NewServer(http.HandlerFunc(bareServer))
	b.Cleanup(server.Close)
	var clients [2]client
	for i, settings := range []string{without, with} {
		path := filepath.Join(b.TempDir(), "inventory.yaml")
		check(b, os.WriteFile(path, fmt.Appendf(nil, "services: {net: {url: %q}}\ngateway:\n%s", server.URL, settings), 0o600))
		g := start(b, path)
		clients[i] = g.connect(b, "/mcp/net", stateless, g.token("alice"))
	}
	want(b, clients[1].call("cli", `{"command":"reload"}`), "failed")
	const callers, calls = 16, 50
	var took [2]time.Duration
	for b.Loop() {
		for i, c := range clients {
			var wg sync.WaitGroup
			began := time.Now()
			for range callers {
				wg.Go(func() {
					for range calls {
						want(b, c.call("cli", smallArgs), "Ethernet1")
					}
				})
			}
			wg.Wait()
			took[i] += time.Since(began)
		}
	}
	b.ReportMetric(float64(took[0])/float64(took[1]), "guarded/unguarded")
	b.ReportMetric(float64(b.N*callers*calls)/took[0].Seconds(), "unguarded-calls/s")
}

// BenchmarkGuard is the guards' own cost for one call, audit included.
func BenchmarkGuard(b *testing.B) {
	for name, settings := range map[string]string{"no rules": "", "forty rules": fortyRules(), "five conditions": fiveConditions} {
		b.Run(name, func(b *testing.B) {
			path := filepath.Join(b.TempDir(), "inventory.yaml")
			check(b, os.WriteFile(path, []byte("gateway:\n  audit: {output: stdout}\n"+settings), 0o600))
			inv, err := inventory.Load(path)
			check(b, err)
			_, handle := newGuard(b, guard.Config{Inventory: inv, Stdout: io.Discard}, service.NewTool(service.Definition{Name: "cli", InputSchema: []byte(cliInput)}))
			req := request("cli", smallArgs)
			b.ReportAllocs()
			for b.Loop() {
				*req.Call = service.Call{}
				if reply, err := handle(b.Context(), req); err != nil || reply.Failed() {
					b.Fatal(reply, err)
				}
			}
		})
	}
}
