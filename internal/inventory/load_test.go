package inventory

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/mcp"
)

// load reads text as inventory.yaml, in a new current folder with a .env.
func load(t *testing.T, text, dotenv string) (*Inventory, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{"inventory.yaml": text, ".env": dotenv} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load("inventory.yaml")
}

func TestLoad(t *testing.T) {
	t.Setenv("FROM_ENV", "a: [b] ${C}")
	inv, err := load(t, `
limits: {request: 2MiB, call_time: 90, tools: "${TOOLS:-${NONE:-7}}"}
services:
  files: &base
    command: bin/files
    args: [1.10, "${FROM_ENV}", "${FROM_FILE}", "$${KEPT}"]
    env: {PORT: 80, EMPTY: }
    timeout: 1.5d
  more: {<<: *base, command: more, args: one, cwd: sub}
gateway:
`, "FROM_ENV=loses\nexport FROM_FILE = \"x\\ty\" # note\n")
	if err != nil {
		t.Fatal(err)
	}
	dir, _ := os.Getwd()
	env := map[string]string{"PORT": "80", "EMPTY": ""}
	want := map[string]Service{
		"files": {
			At: Position{"inventory.yaml", 4}, Command: filepath.Join(dir, "bin", "files"), Cwd: dir, Env: env,
			Args: []string{"1.10", "a: [b] ${C}", "x\ty", "${KEPT}"}, Timeout: 36 * time.Hour,
		},
		"more": {
			At: Position{"inventory.yaml", 9}, Command: "more", Cwd: filepath.Join(dir, "sub"), Env: env,
			Args: []string{"one"}, Timeout: 36 * time.Hour,
		},
	}
	if !reflect.DeepEqual(inv.Services, want) {
		t.Errorf("got  %+v\nwant %+v", inv.Services, want)
	}
	if l := inv.Limits; l.Request != 2<<20 || l.CallTime != 90*time.Second || l.Tools != 7 || l.Depth != 200 {
		t.Errorf("limits: %+v", l)
	}
	if inv.Gateway.Listen != "127.0.0.1:8001" || inv.StateDir != filepath.Join(dir, ".toolfab") {
		t.Errorf("listen %q, state in %q", inv.Gateway.Listen, inv.StateDir)
	}
	t.Setenv("TOOLFAB_STATE_DIR", "elsewhere")
	if inv, _ = Load("inventory.yaml"); inv.StateDir != filepath.Join(dir, "elsewhere") {
		t.Errorf("state in %q", inv.StateDir)
	}
	if _, err := Load("absent.yaml"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
}

func TestLoadNamesLineAndCause(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	for text, want := range map[string]string{
		`services: {a: {tasks: {t: {run: [x, "{${SECRET}}{b}"]}}}}`:    "{b} is not in args",
		`name: "${file:${SECRET}}"`:                                    "cannot read a value from ${SECRET}",
		"services:\n  a:\n    comand: x":                               `:3: services.a: unknown key "comand". Did you mean: command?`,
		"public_url: x":                                                `:1: unknown key "public_url", which belongs under gateway`,
		"services:\n  a: {timeout: 1}":                                 `:2: services.a: needs one of these keys: command, url, server`,
		"services:\n  a:":                                              `:2: services.a: needs one of these keys`,
		"services:\n  a: {command: ''}":                                `:2: services.a.command: is empty`,
		"services:\n  a: {command: x, server: y}":                      `:2: services.a: has both command and server`,
		"services:\n  a:\n    url: ${SECRET}":                          `:3: services.a.url: must be a URL`,
		"services:\n  a.b: {command: x}":                               `:2: a service's name holds only letters, digits, - and _: change "a.b" to "a_b"`,
		"services:\n  fastmcp: {command: x}":                           `:2: the name "fastmcp" belongs to the built-in service`,
		"services: [a]":                                                `:1: services: expected keys and values`,
		"\nname: ${UNSET_VARIABLE}":                                    `:2: name: the variable UNSET_VARIABLE has no value`,
		"name: ${env:X}":                                               `:1: name: write a variable as ${VAR}`,
		"name: [a]":                                                    `:1: name: expected a single value but found a list`,
		"gateway:\n  naming: shrot":                                    `:2: gateway.naming: "shrot" is not one of norfab, short. Did you mean: short?`,
		"gateway:\n  naming: short\n  listen: 8001":                    `:3: gateway.listen: must be a host and a port`,
		"limits:\n  depth: ${SECRET}":                                  `:2: limits.depth: "${SECRET}" is not a whole number`,
		"services: {a: {url: 'http://a', env: {A: b}}}":                `services.a.env: has no meaning beside url: it goes with command or server or tasks`,
		"services: {a: {command: a, protocol: 2025-11-05}}":            `Did you mean: 2025-11-25`,
		"gateway: {tls: {cert: a, key: b, ca: c}}":                     `gateway.tls: unknown key "ca"`,
		"gateway: {origins: ['*']}":                                    `gateway.origins: each is a scheme and a host`,
		"gateway: {origins: ['https://*.example']}":                    `gateway.origins: each is a scheme and a host`,
		"gateway: {origins: ['https://app.example/page']}":             `gateway.origins: each is a scheme and a host`,
		"limits: {depth: 0}":                                           `must be more than zero`,
		"limits: {result: 5 parsecs}":                                  `is not a size`,
		"limits: {call_time: -1s}":                                     `is not a time`,
		"limits: {config: 5}":                                          `(limits.config)`,
		"name: a\nname: b":                                             `:2: the key "name" is already set on line 1`,
		"name: " + strings.Repeat("[", 300) + strings.Repeat("]", 300): `(limits.depth)`,
	} {
		_, err := load(t, text, "")
		if err == nil || !strings.HasPrefix(err.Error(), "inventory.yaml:") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q:\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestProtocolTakesEachRevision(t *testing.T) {
	for _, revision := range mcp.Versions() {
		if _, err := load(t, "services: {a: {command: a, protocol: "+revision+"}}", ""); err != nil {
			t.Error(err)
		}
	}
}

func TestDotenv(t *testing.T) {
	got, err := textfile.ParseEnv(".env", "# c\nA=1 # c\nB='x\n#y\\n'\n\nC=a#b=c\nD=\n")
	if want := map[string]string{"A": "1", "B": "x\n#y\\n", "C": "a#b=c", "D": ""}; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	if _, err := textfile.ParseEnv(".env", "A='1\n2'\nhunter2\n"); err == nil || err.Error() != ".env:3: expected NAME=value" {
		t.Errorf("got %v", err)
	}
}

func TestMaskedHidesSecrets(t *testing.T) {
	inv, err := load(t, `
broker: {token: hunter2}
services:
  a: {url: "https://me:hunter2@a.example/mcp?key=hunter2", headers: {X: hunter2}, timeout: 2m}
  b: {command: b, args: [shown, "${V}", --api-key, hunter2, --token=hunter2, "pg://u:hunter2@db/x"], env: {E: hunter2}}
`, "V=hunter2")
	if err != nil {
		t.Fatal(err)
	}
	got := string(inv.Masked())
	for _, want := range []string{
		`"a":{"url":"https://***@a.example/mcp?***","headers":{"X":"***"},"timeout":"2m0s"}`,
		`"args":["shown","***","--api-key","***","--token=***","pg://***@db/x"]`,
	} {
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("services: {a: {command: '${A:-${B}}', args: [$$, 1]}}\nlimits: {result: 1.5kib}", "B=\"x\\\"\"\nC='")
	f.Add(`{"mcpServers": {"a b": {"command": "x", "args": ["${A}"]}, /* c */ "fastmcp": {"url": "http://a/sse"},}}`, "A=1")
	f.Add(`broker: {listen: ":1", workers: [{name: a, token: b, services: [c]}]}
services:
  p: {openapi: p.yaml, include: {methods: [get]}, names: {a: b}, auth: {schemes: {k: {secret: s}}}}
  g: {graphql: "http://g", scalars: {M: number}, auth: {client_id: c, secret: s, token_url: "http://t"}}
  n: {tasks: {c: {args: {h: {enum: [r]}}, run: [ssh, "{h}"], allow_dash: h, timeout: 1d}}}
gateway:
  auth: {tokens: true, oidc: {issuer: "https://i", audience: a}}
  tools:
    policy: [{tasks: ["c*"], action: approve, approvers: [l]}]
    guardrails: [{field: a.b, type: regex, match: '(?i)^s'}]
    result_guardrails: [{type: replace, match: '(a)', replace: '\1'}, {type: limit, limit: 1KB, keep: true}]`, "")
	f.Fuzz(func(t *testing.T, text, dotenv string) {
		vars := &variables{file: func() (map[string]string, error) { return textfile.ParseEnv(".env", dotenv) }}
		d := &decoder{file: "f", vars: vars, expanded: map[string]bool{}}
		inv := Default()
		if err := d.inventory([]byte(text), inv); err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("an error with no line: %v", err)
		} else if err == nil && !json.Valid(inv.Masked()) {
			t.Errorf("it is shown as %s", inv.Masked())
		}
	})
}
