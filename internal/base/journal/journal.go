// Package journal holds the end of what a service's programs have printed, in a
// form that can be redacted although it is read in parts.
package journal

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/secret"
)

const (
	// mostShown bounds what one read shows.
	mostShown = 96 << 10
	// margin is how much text a redaction gets on each side of that. It bounds a line too.
	margin = 64 << 10
	// kept is the least that a full journal holds.
	kept = mostShown + 2*margin
	// settle is how long new text waits for the rest of a secret that it may start.
	settle = 250 * time.Millisecond
)

// A Journal holds whole lines. It is safe for concurrent use, and nil drops all.
type Journal struct {
	id string

	mu      sync.Mutex
	text    []byte
	dropped int64
	written time.Time
	// secrets has those of each program, with the end of the last that it wrote.
	secrets map[*secret.Sent]int64
}

// New makes an empty journal.
func New() *Journal { return &Journal{id: rand.Text()[:8], secrets: map[*secret.Sent]int64{}} }

// Write adds whole lines that need no secret hidden. It never fails.
func (j *Journal) Write(lines []byte) (int, error) {
	j.add(lines, nil)
	return len(lines), nil
}

func (j *Journal) add(lines []byte, secrets *secret.Sent) {
	if j == nil || len(lines) == 0 {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.text, j.written = append(j.text, lines...), time.Now()
	if secrets != nil {
		j.secrets[secrets] = j.end()
	}
	if len(j.text) > kept+margin {
		extra := len(j.text) - kept
		j.text, j.dropped = bytes.Clone(j.text[extra:]), j.dropped+int64(extra)
		maps.DeleteFunc(j.secrets, func(_ *secret.Sent, end int64) bool { return end <= j.dropped })
	}
}

func (j *Journal) end() int64 { return j.dropped + int64(len(j.text)) }

// A Cursor is where a read ended. The zero value reads all.
type Cursor struct {
	Journal string `json:"journal,omitempty"`
	Offset  int64  `json:"offset,omitempty"`
}

// Read returns what has come since a cursor, less the programs' own secrets.
func (j *Journal) Read(ctx context.Context, from Cursor) (Excerpt, error) {
	j.mu.Lock()
	end, wait := j.end(), settle-time.Since(j.written)
	j.mu.Unlock()
	if from.Journal != j.id || from.Offset > end {
		from.Offset = 0
	}
	if from.Offset == end {
		return Excerpt{Next: Cursor{j.id, end}}, nil
	}
	select {
	case <-time.After(wait):
	case <-ctx.Done():
		return Excerpt{}, context.Cause(ctx)
	}
	e, secrets := j.cut(from.Offset, end)
	return e.Redact(func(text string) string {
		for _, sent := range secrets {
			text = sent.InErrors().Text(text)
		}
		return text
	}), nil
}

func (j *Journal) cut(from, to int64) (Excerpt, []*secret.Sent) {
	j.mu.Lock()
	defer j.mu.Unlock()
	var least int // the first byte that has its margin
	if j.dropped > 0 {
		least = margin
	}
	end := int(max(to-j.dropped, 0))
	if end <= least { // it has been overtaken
		end = bytes.LastIndexByte(j.text[:len(j.text)-margin], '\n') + 1
	}
	start := int(max(from-j.dropped, -1))
	least = max(least, end-mostShown)
	skipped := start < least
	if skipped {
		start = min(least+bytes.IndexByte(j.text[least:], '\n')+1, end)
	}
	return Excerpt{
		Before: string(j.text[max(start-margin, 0):start]), Text: string(j.text[start:end]), After: string(j.text[end:min(end+margin, len(j.text))]),
		Skipped: skipped, Next: Cursor{j.id, j.dropped + int64(end)},
	}, slices.Collect(maps.Keys(j.secrets))
}

// An Excerpt is some lines of a journal. Before and After are there to let a
// redaction find a secret that crosses an edge of Text, and are never shown.
type Excerpt struct {
	Before string `json:"before,omitempty"`
	Text   string `json:"text,omitempty"`
	After  string `json:"after,omitempty"`
	// Skipped means that lines between the cursor and Text are left out.
	Skipped bool   `json:"skipped,omitempty"`
	Next    Cursor `json:"next"`
}

// Redact filters the three parts as one text, and finds their edges in the result.
func (e Excerpt) Redact(redact func(string) string) Excerpt {
	if e.Text == "" {
		return e
	}
	filter := func(text string) string { return redact(strings.ToValidUTF8(text, "\uFFFD")) }
	whole := filter(e.Before + e.Text + e.After)
	start, end := sharedLines(filter(e.Before), whole), len(whole)
	if e.After != "" {
		end = max(start, sharedLines(filter(e.Before+e.Text), whole))
	}
	e.Before, e.Text, e.After = whole[:start], whole[start:end], whole[end:]
	return e
}

// sharedLines is the length of the whole lines with which two texts start alike.
func sharedLines(a, b string) (size int) {
	for line := range strings.Lines(a) {
		if !strings.HasSuffix(line, "\n") || !strings.HasPrefix(b[size:], line) {
			break
		}
		size += len(line)
	}
	return size
}

// A Stream takes one program's output, and passes it on in whole lines, so that
// no other's gets into the middle of a secret. It is not safe for concurrent use.
type Stream struct {
	journal *Journal
	secrets *secret.Sent
	line    []byte
	tooLong bool
}

// Stream returns a writer for a program that was given the secrets. Flush must follow.
func (j *Journal) Stream(secrets *secret.Sent) *Stream { return &Stream{journal: j, secrets: secrets} }

// Write never fails.
func (s *Stream) Write(p []byte) (int, error) {
	var lines []byte
	for part := range bytes.Lines(p) {
		if s.tooLong = s.tooLong || len(s.line)+len(part) > margin; s.tooLong {
			s.line = s.line[:0]
		} else {
			s.line = append(s.line, part...)
		}
		if part[len(part)-1] != '\n' {
			break
		}
		if s.tooLong {
			lines = fmt.Appendf(lines, "(a line of over %d KiB is not shown)\n", margin>>10)
		}
		lines, s.line, s.tooLong = append(lines, s.line...), s.line[:0], false
	}
	s.journal.add(lines, s.secrets)
	return len(p), nil
}

// Flush passes on a last line that has no end.
func (s *Stream) Flush() {
	if len(s.line) > 0 || s.tooLong {
		_, _ = s.Write([]byte{'\n'})
	}
}
