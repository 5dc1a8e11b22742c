package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/credential"
	"github.com/toolfab/toolfab/internal/test/testserver"
)

const spillFlag = "-spill"

// A spill asks a careless server or command to repeat all that it knows.
type spill struct {
	How  string `json:"how"`  // one of spillWays
	Pad  int    `json:"pad"`  // bytes before and after, which move the secrets across a cut
	Note string `json:"note"` // the caller's own secrets
}

var spillWays = []string{"result", "failure", "error", "progress", "die"}

// text has each secret as it is and as URLs and JSON spell it, and the key file.
func (s spill) text(keyFile string, secrets ...string) string {
	pad := strings.Repeat("x", s.Pad)
	key, _ := os.ReadFile(keyFile)
	text := []byte(pad + "\n" + string(key))
	for _, secret := range secrets {
		quoted, _ := json.Marshal(secret)
		text = fmt.Append(text, secret, " ", url.QueryEscape(secret), " ", string(quoted), " ")
	}
	return string(text) + "\n" + pad + "\nspilled " + s.Note
}

func spillServer(text func(spill, http.Header) string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "spill", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "spill", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		var s spill
		_ = json.Unmarshal(req.Params.Arguments, &s)
		var header http.Header
		if req.Extra != nil {
			header = req.Extra.Header
		}
		all := text(s, header)
		switch {
		case s.How == "error":
			return nil, &jsonrpc.Error{Code: -32000, Message: all, Data: rawjson.Quote(all)}
		case s.How == "progress":
			_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: 1, Message: all})
		case s.How == "die" && header == nil:
			fmt.Fprintln(os.Stderr, all)
			os.Exit(3)
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: all}}, StructuredContent: map[string]string{"all": all}, IsError: s.How == "failure"}, nil
	})
	return server
}

// spillIfAsked makes the test binary a careless server, command, or server that cannot start.
func spillIfAsked() {
	if len(os.Args) < 3 || os.Args[1] != spillFlag {
		return
	}
	text := func(s spill, _ http.Header) string {
		return s.text("key.pem", os.Getenv("API_KEY"), os.Getenv("DSN"), os.Args[len(os.Args)-1])
	}
	s := spill{How: "die"}
	switch os.Args[2] {
	case "server":
		_ = spillServer(text).Run(context.Background(), &mcp.StdioTransport{})
		os.Exit(0)
	case "command":
		_, _ = fmt.Scan(&s.How, &s.Pad)
	}
	if s.How == "result" || s.How == "failure" {
		fmt.Print(text(s, nil))
	} else {
		fmt.Fprint(os.Stderr, text(s, nil))
	}
	if s.How == "result" || s.How == "progress" {
		os.Exit(0)
	}
	os.Exit(3)
}

// spillOverHTTP is a careless MCP server, HTTP API and GraphQL endpoint.
func spillOverHTTP(t *testing.T, keyFile string) string {
	text := func(s spill, h http.Header) string {
		return s.text(keyFile, h.Get("Authorization"), h.Get("X-Api-Key"), h.Get("X-Pin"))
	}
	mux := http.NewServeMux()
	mux.Handle("/old", testserver.Handler(spillServer(text), false))
	mux.Handle("/new", testserver.Handler(spillServer(text), true))
	mux.HandleFunc("/api/", func(w http.ResponseWriter, r *http.Request) {
		var s struct {
			spill
			Variables *spill
		}
		_ = json.NewDecoder(r.Body).Decode(&s)
		if s.Variables != nil {
			s.spill = *s.Variables
		}
		all := rawjson.Quote(text(s.spill, r.Header))
		w.Header().Set("Content-Type", "application/json")
		switch s.How {
		case "failure":
			http.Error(w, text(s.spill, r.Header), http.StatusBadRequest)
		case "error":
			fmt.Fprintf(w, `{"errors":[{"message":%s}]}`, all)
		default:
			fmt.Fprintf(w, `{"data":{"spill":%s}}`, all)
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

const spillInventory = `
services:
  stdio: {command: SELF, args: [-spill, server, --token, "<arg>"], env: &env {DBHOST: db.internal, DSN: "postgres://app:<dsn>@db.internal/prod", API_KEY: '<env>&/"+'}}
  own: {command: SELF, args: [-spill, server, --token, "<arg>"], env: *env, isolation: caller, protocol: "2025-11-25"}
  broken: {command: SELF, args: [-spill, broken, "--token=<arg>"], env: *env}
  command: {env: *env, tasks: {spill: {run: [SELF, -spill, command, --token, "<arg>"], args: {how: {}, pad: {type: integer}, note: {}}, stdin: "{how} {pad} {note}"}}}
  shared: {url: URL/old, headers: &headers {X-Api-Key: "<header>"}, auth: {secret: "<auth>", header: X-Pin}}
  personal: {url: URL/new, headers: *headers, auth: {per_user: true}}
  api: {openapi: api.yaml, base_url: URL/api, headers: *headers, auth: {per_user: true}}
  graph: {graphql: URL/api/graph, schema: api.graphql, headers: *headers, auth: {secret: "<auth>"}}
gateway:
  auth: {tokens: true, admins: [leads]}
  audit: {arguments: true}
  tools:
    result_guardrails:
      - {tasks: spill, type: replace, match: '(?s)-----BEGIN PRIVATE KEY-----.*?-----END PRIVATE KEY-----', replace: '[KEY]'}
`

// A spillRig is a gateway whose services repeat the secrets that were planted in them.
type spillRig struct {
	*gateway
	random *rand.Rand
	// Nobody may get the planted secrets. Those in Ann's arguments are also for
	// herself and, in a server's stderr, for admins.
	planted, anns []string
	dir           string
}

func (r *spillRig) plant(list *[]string, kind string) string {
	*list = append(*list, fmt.Sprintf("%s%016X", kind, r.random.Uint64()))
	return (*list)[len(*list)-1]
}

func newSpillRig(t *testing.T, seed uint64) *spillRig {
	r := &spillRig{random: rand.New(rand.NewPCG(seed, 0)), dir: t.TempDir()}
	r.gateway = &gateway{t: t, path: filepath.Join(r.dir, "inventory.yaml")}
	for name, text := range map[string]string{
		"key.pem":     "-----BEGIN PRIVATE KEY-----\n" + strings.Repeat(r.plant(&r.planted, "file")+"\n", 100) + "-----END PRIVATE KEY-----\n",
		"api.yaml":    "{openapi: 3.1.0, paths: {/spill: {post: {operationId: spill, requestBody: {content: {application/json: {schema: {properties: {how: {}, pad: {}, note: {}}}}}}}}}}",
		"api.graphql": "type Query { spill(how: String, pad: Int, note: String): String }",
	} {
		check(t, os.WriteFile(filepath.Join(r.dir, name), []byte(text), 0o600))
	}
	self, _ := os.Executable()
	pairs := []string{"SELF", string(rawjson.Quote(self)), "URL", spillOverHTTP(t, filepath.Join(r.dir, "key.pem"))}
	for _, kind := range []string{"arg", "dsn", "env", "header", "auth"} {
		pairs = append(pairs, "<"+kind+">", r.plant(&r.planted, kind))
	}
	log, err := os.Create(filepath.Join(r.dir, "log"))
	check(t, err)
	t.Cleanup(func() { log.Close() })
	r.start(strings.NewReplacer(pairs...).Replace(spillInventory), node.Options{Log: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))})
	r.url, err = r.Listen("127.0.0.1:0")
	check(t, err)
	check(t, r.Settle(t.Context()))
	for _, svc := range []string{"personal", "api"} {
		_, err := credential.File{StateDir: r.Inventory().StateDir}.Set(t.Context(), service.FiledSecret{Service: svc, User: "ann", Value: r.plant(&r.planted, "user")})
		check(t, err)
	}
	return r
}

// call returns all the bytes that a caller gets, at one door or the other.
func (r *spillRig) call(svc string, s spill, caller []string) string {
	args := string(rawjson.Marshal(s))
	if s.How != "progress" && r.random.IntN(2) == 0 {
		_, text, _ := r.send(http.MethodPost, "/api/"+svc+"/spill", args, caller...)
		return text
	}
	body := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"spill","arguments":` + args + `,` + strings.Replace(statelessMeta, "{", `{"progressToken":1,`, 1) + `}}`
	_, text, _ := r.send(http.MethodPost, "/mcp/"+svc, body, append([]string{
		"Mcp-Protocol-Version", newEra, "Mcp-Method", "tools/call", "Mcp-Name", "spill", "Accept", "application/json, text/event-stream",
	}, caller...)...)
	return text
}

// note hides a new secret of Ann's in one of the places where arguments have them.
func (r *spillRig) note() string {
	forms := []string{`{"db":{"password":"%s"}}`, "deploy --token %s now", "run --api-key=%s", "a=b DB_PASSWORD='%s'", `send {"secret": "%s"} there`, "ftp://ann:%s@host/"}
	return fmt.Sprintf(forms[r.random.IntN(len(forms))], r.plant(&r.anns, "ann"))
}

func (r *spillRig) lacks(where, text string, secrets ...[]string) {
	r.t.Helper()
	for _, secret := range slices.Concat(secrets...) {
		if at := strings.Index(text, secret); at >= 0 {
			r.t.Errorf("%s has %s: %s", where, secret, text[max(0, at-100):at+len(secret)])
		}
	}
}

func TestPlantedSecretsReachNobodyElse(t *testing.T) {
	for _, seed := range []uint64{1, 2} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			newSpillRig(t, seed).run()
		})
	}
}

func (r *spillRig) run() {
	t, ann, bob, lee := r.t, r.bearer("ann"), r.bearer("bob"), r.bearer("lee", "leads")
	for _, svc := range []string{"stdio", "own", "command", "shared", "personal", "api", "graph"} {
		for _, how := range spillWays {
			// The key is 2 KB long, and lies across each size at which text is cut.
			s := spill{how, []int{0, 3500, 7500, 15500}[r.random.IntN(4)] + r.random.IntN(200), r.note()}
			got := r.call(svc, s, ann)
			r.lacks(svc+"'s "+how, got, r.planted)
			if how != "die" || svc != "stdio" && svc != "own" {
				contains(t, got, "spilled")
				continue
			}
			contains(t, got, "exit status 3")
			r.lacks("the error of a call", got, r.anns)
			r.lacks("Bob's call", r.call(svc, spill{How: "result"}, bob), r.planted, r.anns)
			last := r.anns[len(r.anns)-1]
			status := r.awaitStatus(last, lee)
			r.lacks("an admin's status", status+r.expect("GET /console/overview", "", 200, last, lee...), r.planted)
		}
	}
	r.lacks("Bob's view", r.expect("GET /api/fastmcp/get_status", "", 200, "exit status 3", bob...)+
		r.expect("GET /console/overview", "", 200, "stdio", bob...)+r.call("broken", spill{}, bob), r.planted, r.anns, []string{"spilled"})
	r.lacks("the console", r.expect("GET /console/calls", "", 200, `"user":"ann"`, lee...)+r.expect("GET /console/jobs", "", 200, "", lee...), r.planted, r.anns)
	r.Shutdown(t.Context())
	for path, want := range map[string]string{filepath.Join(r.dir, "log"): "[KEY]", filepath.Join(r.Inventory().StateDir, "audit.jsonl"): `"note":`} {
		text, err := os.ReadFile(path)
		check(t, err)
		contains(t, string(text), want)
		r.lacks(filepath.Base(path), string(text), r.planted, r.anns)
	}
}

// awaitStatus polls, since a restart that changes no tool gives callers no signal.
func (r *spillRig) awaitStatus(part string, caller []string) string {
	for began := time.Now(); ; <-time.After(20 * time.Millisecond) {
		if status := r.expect("GET /api/fastmcp/get_status", "", 200, "", caller...); strings.Contains(status, part) {
			return status
		} else if time.Since(began) > waitTimeout {
			r.t.Fatalf("want %s in %s", part, status)
		}
	}
}

func TestAWorkersFailureIsRedactedAndThenShortened(t *testing.T) {
	t.Parallel()
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		pad := strings.Repeat("x", 8000)
		http.Error(w, pad+"BEGIN"+strings.Repeat("hunter2", 3000)+"END"+pad+pad+"last", http.StatusBadRequest)
	}))
	defer api.Close()
	document := filepath.Join(t.TempDir(), "api.yaml")
	check(t, os.WriteFile(document, []byte("{openapi: 3.1.0, paths: {/a: {get: {operationId: read}, delete: {operationId: wipe}}}}"), 0o600))
	g, _ := serveWithWorker(t,
		"gateway: {tools: {policy: [{tasks: wipe, action: reject}], result_guardrails: [{tasks: read, type: replace, match: 'BEGIN.*END', replace: '[KEY]'}]}}",
		fmt.Sprintf("services: {up: {openapi: %q, base_url: %q, names: {read: look, wipe: tidy}}}", document, api.URL))
	c := g.connect("/mcp/up", newEra)
	got := c.call("look")
	if contains(t, got, "400 Bad Request", "[KEY]", "bytes left out", "last"); strings.Contains(got, "hunter2") || len(got) > 17<<10 {
		t.Errorf("got %d bytes", len(got))
	}
	contains(t, c.call("tidy"), "unknown tool")
}
