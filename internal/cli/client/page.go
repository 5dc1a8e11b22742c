package client

import (
	"bufio"
	"io"
	"os"
	"strings"

	"github.com/toolfab/toolfab/internal/cli/term"
)

// A style is the parameter of an ANSI graphics sequence.
type style string

const (
	plain style = ""
	bold  style = "1"
	faint style = "2"
	cyan  style = "36"
)

// A page is output for people. All text on it is escaped, so that the only
// control sequences are its own styles, and those only on a terminal.
type page struct {
	*bufio.Writer
	styled bool
}

func newPage(w io.Writer) page {
	return page{bufio.NewWriter(w), takesANSI(w) && os.Getenv("NO_COLOR") == ""}
}

func takesANSI(w io.Writer) bool { return term.IsTerminal(w) && os.Getenv("TERM") != "dumb" }

// line prints text with each of its lines indented. Empty text prints nothing.
// A failure to write shows in Flush.
func (p page) line(indent int, s style, text string) {
	for line := range strings.Lines(term.Escape(text)) {
		if line = strings.TrimSuffix(line, "\n"); line != "" {
			if p.styled && s != plain {
				line = "\x1b[" + string(s) + "m" + line + "\x1b[0m"
			}
			line = strings.Repeat(" ", indent) + line
		}
		_, _ = p.WriteString(line + "\n")
	}
}

func (p page) blank() { _ = p.WriteByte('\n') }
