package cli

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
)

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

// oneLine escapes untrusted text to fit one line of a terminal.
func oneLine(text string) string {
	return strings.NewReplacer("\n", `\n`, "\t", `\t`).Replace(term.Escape(text))
}

// printTable aligns rows, and shows an empty cell as a dash.
func printTable(out io.Writer, rows [][]string) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = oneLine(cell)
			if cell == "" {
				cells[i] = "-"
			}
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return w.Flush()
}

func when(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return t.Local().Format(time.DateTime)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// warningLog prints what services warn of as they start, such as an operation
// that cannot be a tool.
func warningLog(t term.IO) *slog.Logger {
	return slog.New(slog.NewJSONHandler(warnings{t}, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

type warnings struct{ t term.IO }

// Write gets one record at a time. A failure is left to its service's catalog,
// as it comes again with each try.
func (w warnings) Write(line []byte) (int, error) {
	if record, _ := rawjson.Parse(bytes.TrimSpace(line)); record.Get("error") == nil {
		w.t.Warnf("%s", oneLine(term.LogLine(record)))
	}
	return len(line), nil
}
