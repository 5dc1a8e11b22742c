package toolfab_test

import (
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/toolfab/toolfab"

// layers lists the top folders from the bottom up, as docs/architecture.md does.
// A folder imports only from itself and from the rows above its own.
func layers() [][]string {
	return [][]string{
		{"internal/base"},
		{"internal/service"},
		{"internal/schema"},
		{"internal/mcp", "internal/condition", "internal/guardrail", "internal/modelapi", "internal/script", "internal/search"},
		{"internal/inventory", "tool"},
		{"app"},
		{"internal/fabric"},
		{"internal/source", "internal/gateway", "fabric"},
		{"internal/node", "server"},
		{"internal/cli"},
		{""},
	}
}

// topOf returns a package's top folder and that folder's row, or -1.
func topOf(path string) (top string, row int) {
	parts := strings.Split(strings.TrimPrefix(strings.TrimPrefix(path, module), "/"), "/")
	top = parts[0]
	if top == "internal" {
		top += "/" + parts[1]
	}
	return top, slices.IndexFunc(layers(), func(layer []string) bool { return slices.Contains(layer, top) })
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
	all := importsOf(t, ".")
	maps.Copy(all, importsOf(t, "./server"))
	for path, imports := range all {
		if !strings.HasPrefix(path, module) {
			continue
		}
		top, row := topOf(path)
		if row < 0 {
			t.Errorf("%s has no layer: add it here and to docs/architecture.md", top)
			continue
		}
		for _, imported := range imports {
			if !strings.HasPrefix(imported, module) {
				continue
			}
			if other, otherRow := topOf(imported); other != top && (otherRow < 0 || otherRow >= row) {
				t.Errorf("%s imports %s, which is not below it", path, imported)
			}
		}
	}
}

func TestHeavyLibrariesStayOut(t *testing.T) {
	light := []string{"nats-io", "spf13/cobra", "openapi", "gqlparser", "scrapligo", "cel-go", "modernc.org", "internal/gateway"}
	for pattern, unwanted := range map[string][]string{
		"./tool":        light,
		"./app":         light,
		"./server":      {"nats-io", "spf13/cobra", "cel-go", "modernc.org", "protobuf", "yaml", "opentelemetry", "internal/inventory", "internal/source", "internal/fabric"},
		"./fabric":      {"nats-server", "spf13/cobra", "modernc.org", "internal/gateway"},
		"./cmd/toolfab": {"santhosh-tekuri", "google.golang.org/grpc", "chromedp", "testserver", "testscript"},
	} {
		for path := range importsOf(t, pattern) {
			if slices.ContainsFunc(unwanted, func(part string) bool { return strings.Contains(path, part) }) {
				t.Errorf("%s needs %s", pattern, path)
			}
		}
	}
}
