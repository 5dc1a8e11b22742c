package cli

import (
	"bytes"
	"log/slog"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
)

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
