package shell

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	xterm "golang.org/x/term"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/inventory"
	fabnode "github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/internal/test/testapp"
	"github.com/toolfab/toolfab/tool"
)

func TestSplit(t *testing.T) {
	for line, want := range map[string][]string{
		`a  "b c" 'd "e"' it's`:           {"a", "b c", `d "e"`, "it's"},
		`a {"k": ["}|", 1]} b|include x`:  {"a", `{"k": ["}|", 1]}`, "b", "|", "include", "x"},
		`C:\dir "\d+ \" \\" [a-c]* "" |x`: {`C:\dir`, `\d+ " \`, "[a-c]*", "", "|", "x"},
	} {
		words, err := split(line)
		var got []string
		for _, w := range words {
			got = append(got, w.text)
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", line, got, err)
		}
	}
}

func FuzzSplit(f *testing.F) {
	for _, seed := range []string{`show "a b" | json`, `{"a": "\"`, `\`, "?", "\u00a0'"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = split(text)
		if words, err := split(quote(text)); err != nil || len(words) != 1 || words[0].text != text {
			t.Errorf("%q came back as %+v, %v", text, words, err)
		}
	})
}

func newShell(t testing.TB) *Shell {
	inv := inventory.Default()
	inv.Name, inv.Path, inv.StateDir = "hub", "inventory.yaml", t.TempDir()
	n, err := fabnode.Start(t.Context(), fabnode.Options{Inventory: inv, Apps: []tool.App{testapp.Nornir()}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.Close)
	if err := n.Jobs().Registry().Settled(t.Context()); err != nil {
		t.Fatal(err)
	}
	return New(term.IO{Out: io.Discard, Err: io.Discard}, n.Broker().Conn(), n.Jobs())
}

// FuzzLine holds completion to the parser: Tab never spoils a line.
func FuzzLine(f *testing.F) {
	for _, seed := range []string{"sh fa t", `nornir cli commands "a b" host `, "man tree show.f", "show workers | i", "run nornir cli {", "é|"} {
		f.Add(seed)
	}
	s := newShell(f)
	f.Fuzz(func(t *testing.T, line string) {
		choices, typed, err := suggestions(t.Context(), s.root, line)
		if longer := extend(line, typed, choices); err == nil && longer != line {
			if _, _, err := suggestions(t.Context(), s.root, longer); err != nil || !strings.HasPrefix(longer, line[:typed.start]) {
				t.Errorf("Tab made %q of %q: %v", longer, line, err)
			}
		}
	})
}

func TestALineThatTheEditorCutIsNotRun(t *testing.T) {
	pasted := "nornir cli commands " + strings.Repeat("é", 2*maxTyped) + "\r"
	line, err := xterm.NewTerminal(struct {
		io.Reader
		io.Writer
	}{strings.NewReader(pasted), io.Discard}, prompt).ReadLine()
	if err != nil {
		t.Fatal(err)
	}
	if err := newShell(t).typed(t.Context(), line); err == nil || !strings.Contains(err.Error(), "nothing was run") {
		t.Errorf("got %v", err)
	}
}

func TestKeys(t *testing.T) {
	s := newShell(t)
	for _, c := range []struct{ typed, line, shown string }{
		{"sh\t", "show ", ""},
		{"sh fa t\t", "sh fa tools ", ""},
		{"show fastmcp tools service n\t", "show fastmcp tools service nornir ", ""},
		{"no\t", "nornir ", ""},
		{"nornir \t", "nornir c", ""},
		{"nornir c\t", "nornir c", "Change the configuration"},
		{"nornir cli host \t", "nornir cli host r", ""},
		{"nornir cli workers h\t", "nornir cli workers hub ", ""},
		{"show workers | t\t", "show workers | table ", ""},
		{"man tree show.f\t", "man tree show.fastmcp.", ""},
		{"nornir cli ?", "nornir cli ", "Commands to send (array, required)"},
		{"show w?", "show w", "workers  Show the workers"},
		{"show nothing ?", "show nothing ", "error: unknown word"},
		{"show fastmcp tools name cl?", "", ""}, // part of a glob
		{`nornir cli commands "why ?`, "", ""},
	} {
		var screen bytes.Buffer
		at := len(c.typed) - 1
		line, _, _ := s.press(t.Context(), &screen, c.typed[:at], at, rune(c.typed[at]))
		if line != c.line || !strings.Contains(screen.String(), c.shown) || (c.shown == "") != (screen.Len() == 0) {
			t.Errorf("%q gave %q and showed %q", c.typed, line, screen.String())
		}
	}
}

func TestHistoryKeepsSecretsOffTheDisk(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history")
	h, s := loadHistory(path), newShell(t)
	for _, line := range []string{
		"show workers", "show workers", "fastmcp au cr tok s3cret", "run fastmcp au cr tok s3cret",
		"nornir cli commands password=s3cret", "nornir cli tkoen s3cret", " search s3cret", "show jobs",
	} {
		h.Add(line)
		h.save(t.Context(), s.root)
	}
	if saved, _ := os.ReadFile(path); string(saved) != "show workers\nshow jobs\n" || h.Len() != 7 || loadHistory(path).At(0) != "show jobs" {
		t.Errorf("saved %q of %q", saved, h.lines)
	}
}
