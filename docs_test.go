package toolfab_test

import (
	"bufio"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/toolfab/toolfab/internal/cli"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/discover"
	"github.com/toolfab/toolfab/internal/inventory"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func pages() []string {
	return slices.Concat([]string{"README.md"}, must(filepath.Glob("docs/*.md")), must(filepath.Glob("examples/*/*.md")))
}

// find returns the first group of each match of a pattern in a page.
func find(page, pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(must(os.ReadFile(page))), -1) {
		found = append(found, match[1])
	}
	return found
}

func TestDocsInventoriesLoad(t *testing.T) {
	for _, page := range pages() {
		for _, name := range find(page, `\$\{(\w+)\}`) {
			if os.Getenv(name) == "" {
				t.Setenv(name, "a-value-from-the-environment-for-"+name)
			}
		}
		for _, text := range find(page, "(?s)```yaml\n(.*?)```") {
			path := filepath.Join(t.TempDir(), "inventory.yaml")
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			if _, err := inventory.Load(path); err != nil {
				t.Errorf("%s: %v\n%s", page, err, text)
			}
		}
	}
}

func TestDocsLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages() {
		for _, link := range find(page, `\]\(([\w./-]+)[#)]`) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link)); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

// Most commands in the docs name servers that a test does not have, so this
// holds them to the real commands, flags and numbers of arguments.
func TestDocsCommandsAreValid(t *testing.T) {
	for _, page := range pages() {
		for _, block := range find(page, "(?s)```(?:sh|console)\n(.*?)```") {
			for _, match := range regexp.MustCompile(`(?m)(?:^|\$ |\| |\$\()toolfab ((?:'[^']*'|"[^"]*"|[^\n#|<>)&;])*)`).FindAllStringSubmatch(strings.ReplaceAll(block, "\\\n", " "), -1) {
				cmd, args, err := cli.Root("toolfab", term.IO{}, nil).Find(must(discover.SplitCommand(match[1], "linux")))
				if err == nil {
					err = errors.Join(cmd.ParseFlags(args), cmd.ValidateArgs(cmd.Flags().Args()))
				}
				if err != nil && !errors.Is(err, pflag.ErrHelp) && !strings.HasPrefix(match[1], "completion ") {
					t.Errorf("%s: toolfab %s: %v", page, match[1], err)
				}
			}
		}
	}
}

func TestReadmeQuickstartRuns(t *testing.T) {
	t.Setenv("TOOLFAB_STATE_DIR", t.TempDir())
	binary := filepath.Join(t.TempDir(), "toolfab.exe")
	if out, err := exec.Command("go", "build", "-o", binary, "./cmd/toolfab").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	serve := exec.Command(binary, append(strings.Fields(find("README.md", `(?m)^go run ./cmd/toolfab (.*)`)[0]), "--listen", "127.0.0.1:0")...)
	log := bufio.NewScanner(must(serve.StderrPipe()))
	if err := serve.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { t.Log(serve.Process.Signal(os.Interrupt), serve.Wait()) }()
	var url string
	for url == "" && log.Scan() {
		_, url, _ = strings.Cut(log.Text(), "Try: toolfab list ")
	}
	lines := find("README.md", `(?m)^toolfab (.*)`)
	for i, want := range []string{"service_go__task_doc", "10.1.3.255", "func Cut", "service_net__task_overlaps"} {
		out, err := exec.Command(binary, must(discover.SplitCommand(strings.ReplaceAll(lines[i], "http://127.0.0.1:8001/mcp", url), "linux"))...).CombinedOutput()
		if err != nil || !strings.Contains(string(out), want) {
			t.Errorf("toolfab %s: %v\n%s", lines[i], err, out)
		}
	}
}
