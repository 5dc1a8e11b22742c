package shell

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/secret"
)

const maxHistory = 1000

// history is the lines that were entered. It is a convenience, so a file that
// cannot be read or written only makes it shorter.
type history struct {
	path    string
	lines   []string // the oldest first
	unsaved bool     // the last one
}

func loadHistory(path string) *history {
	h := &history{path: path}
	data, _ := os.ReadFile(path)
	h.lines = strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
	if extra := len(h.lines) - maxHistory; extra > 0 {
		h.lines = h.lines[extra:]
		_ = os.WriteFile(path, []byte(strings.Join(h.lines, "\n")+"\n"), 0o600)
	}
	return h
}

func (h *history) Len() int          { return len(h.lines) }
func (h *history) At(age int) string { return h.lines[len(h.lines)-1-age] }

// Add remembers a line for this session only: see [history.save].
func (h *history) Add(line string) {
	h.unsaved = strings.TrimSpace(line) != "" && (h.Len() == 0 || h.At(0) != line)
	if h.unsaved {
		h.lines = append(h.lines[max(h.Len()+1-maxHistory, 0):], line)
	}
}

// save stores the line that was just added, unless it starts with a space or may
// hold a secret. Only the tree can tell what an abbreviated word stands for.
func (h *history) save(ctx context.Context, root *node) {
	if !h.unsaved {
		return
	}
	h.unsaved = false
	line := h.At(0)
	if line[0] == ' ' || mayHoldSecret(ctx, root, line) {
		return
	}
	if f, err := os.OpenFile(h.path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		defer f.Close()
		_, _ = f.WriteString(line + "\n")
	}
}

// mayHoldSecret is also true of a line that cannot be read, as with a mistyped key.
func mayHoldSecret(ctx context.Context, root *node, line string) bool {
	words, err := split(line)
	if err != nil {
		return true
	}
	p, err := parse(ctx, root, words)
	return err != nil || slices.ContainsFunc(p.names, secret.IsSecretName) ||
		slices.ContainsFunc(words, func(w word) bool { return secret.IsSecretName(w.text) || secret.Text(w.text) != w.text })
}
