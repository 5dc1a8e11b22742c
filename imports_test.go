package toolfab_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/toolfab/toolfab"

// layers lists the packages from the bottom up, as docs/architecture.md does.
// A name covers the packages below it too, unless they are listed themselves.
func layers() [][]string {
	return [][]string{
		{"rawjson", "yamljson", "textfile", "template", "glob", "ident", "suggest", "mask", "naming", "schema", "coerce", "urlpath", "httpjson", "logline", "proc", "version"},
		{"service", "park", "mcp", "mcpclient", "search", "portable", "format", "gotool", "discover", "guard/call", "guard/pattern", "guard/rail", "guard/redact", "inventory"},
		{"tool", "app", "oauth", "credential"},
		{"source", "host", "builtin"},
		{"wire", "broker", "worker", "remote", "jobs", "fabric"},
		{"guard", "auth", "telemetry"},
		{"publish", "finder", "keep", "task", "mcpdoor", "rest", "console", "gateway"},
		{"node", "target", "keepalive", "shell", "cli", ""},
	}
}

func layerOf(path string) int {
	name := strings.TrimPrefix(strings.TrimPrefix(strings.TrimPrefix(path, module), "/"), "internal/")
	for {
		if i := slices.IndexFunc(layers(), func(layer []string) bool { return slices.Contains(layer, name) }); i >= 0 {
			return i
		}
		cut := strings.LastIndex(name, "/")
		if cut < 0 {
			return -1
		}
		name = name[:cut]
	}
}

// importsOf maps each package that the given one needs to its direct imports.
func importsOf(t *testing.T, pattern string) map[string][]string {
	out, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, pattern).Output()
	if err != nil {
		t.Fatal(err)
	}
	imports := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		words := strings.Fields(line)
		imports[words[0]] = words[1:]
	}
	return imports
}

func TestImportsPointFromDoorsToServices(t *testing.T) {
	for path, imports := range importsOf(t, ".") {
		if !strings.HasPrefix(path, module) {
			continue
		}
		if layerOf(path) < 0 {
			t.Errorf("%s has no layer: add it here and to docs/architecture.md", path)
			continue
		}
		for _, imported := range imports {
			if strings.HasPrefix(imported, module) && layerOf(imported) > layerOf(path) {
				t.Errorf("%s imports %s, which is above it", path, imported)
			}
		}
	}
}

func TestHeavyLibrariesStayOut(t *testing.T) {
	light := []string{"nats-io", "spf13/cobra", "openapi", "gqlparser", "internal/gateway"}
	for pattern, unwanted := range map[string][]string{
		"./tool":        light,
		"./app":         light,
		"./fabric":      {"nats-server", "spf13/cobra", "internal/gateway"},
		"./cmd/toolfab": {"santhosh-tekuri", "google.golang.org/grpc", "chromedp", "testserver", "testscript"},
	} {
		for path := range importsOf(t, pattern) {
			if slices.ContainsFunc(unwanted, func(part string) bool { return strings.Contains(path, part) }) {
				t.Errorf("%s needs %s", pattern, path)
			}
		}
	}
}
