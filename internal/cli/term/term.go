// Package term is the terminal as commands see it: injected streams, and
// output in which text from strangers stays text.
package term

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"

	xterm "golang.org/x/term"
)

// ErrSilent makes a command exit 1 after it has already said why.
var ErrSilent = errors.New("failed")

// ErrInterrupted is the cause with which Ctrl-C ends a command's context.
var ErrInterrupted = errors.New("interrupted")

// IO holds a command's streams. Results go to Out, and all else to Err.
type IO struct {
	In       io.Reader
	Out, Err io.Writer
}

// Interactive reports whether a person can be asked something.
func (t IO) Interactive() bool { return IsTerminal(t.In) && IsTerminal(t.Err) }

// IsTerminal reports whether a stream is a terminal.
func IsTerminal[Stream any](stream Stream) bool {
	f, ok := any(stream).(*os.File)
	return ok && xterm.IsTerminal(int(f.Fd()))
}

// Warnf prints one warning.
func (t IO) Warnf(format string, args ...any) {
	fmt.Fprintln(t.Err, "warning:", Escape(fmt.Sprintf(format, args...)))
}

// PrintJSON prints valid JSON, indented by two spaces.
func (t IO) PrintJSON(value json.RawMessage) error {
	var buf bytes.Buffer
	if err := json.Indent(&buf, value, "", "  "); err != nil {
		return err
	}
	// What is left to escape is inside strings, where \u means the same.
	_, err := fmt.Fprintln(t.Out, escape(strings.TrimSpace(buf.String()), `\u%04x`))
	return err
}

// Escape spells out the characters that could steer a terminal or reorder its
// text. Newlines and tabs stay.
func Escape(text string) string { return escape(strings.ReplaceAll(text, "\r\n", "\n"), `\x%02x`) }

func escape(text, lowFormat string) string {
	var out strings.Builder
	out.Grow(len(text))
	for _, r := range text {
		switch {
		case r == '\n' || r == '\t':
			out.WriteRune(r)
		case unicode.IsControl(r):
			fmt.Fprintf(&out, lowFormat, r)
		case r >= '\u202a' && unicode.Is(unicode.Bidi_Control, r):
			fmt.Fprintf(&out, `\u%04x`, r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}

// DefaultInventory is the file that commands read unless -i names another.
const DefaultInventory = "inventory.yaml"
