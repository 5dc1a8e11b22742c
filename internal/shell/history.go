package shell

import (
	"os"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/mask"
)

const maxHistory = 1000

// history is the lines that were entered. It is a convenience, so a file that
// cannot be read or written only makes it shorter.
type history struct {
	path  string
	lines []string // the oldest first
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

// Add keeps a line off the disk if it may hold a secret, or starts with a space.
func (h *history) Add(line string) {
	if strings.TrimSpace(line) == "" || (h.Len() > 0 && h.At(0) == line) {
		return
	}
	h.lines = append(h.lines[max(h.Len()+1-maxHistory, 0):], line)
	words, _ := split(line)
	// An option may be abbreviated, so nothing under auth is kept either.
	secret := slices.ContainsFunc(words, func(w word) bool { return mask.IsSecretName(w.text) || mask.Text(w.text) != w.text }) ||
		(len(words) > 1 && words[0].text == gateway && strings.HasPrefix(words[1].text, "a"))
	if secret || line[0] == ' ' {
		return
	}
	if f, err := os.OpenFile(h.path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		defer f.Close()
		_, _ = f.WriteString(line + "\n")
	}
}
