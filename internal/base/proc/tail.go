package proc

import (
	"fmt"
	"strings"
	"sync"
	"time"
)

const (
	// tailSize bounds each of a tail's two parts.
	tailSize = 256 << 10
	// burstGap is the silence that ends one burst of output.
	burstGap = time.Second
)

// A Tail holds the end of what a program printed. It drops only whole bursts of
// output, because a redaction cannot find a secret whose start was cut off. The
// zero value is ready, and it is safe for concurrent use.
type Tail struct {
	mu           sync.Mutex
	older, newer []byte
	lost         bool // the latest burst was too long to keep
	written      time.Time
}

// Write never fails.
func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if now.Sub(t.written) >= burstGap {
		t.lost = false
		if len(t.newer) > tailSize/4 {
			t.older, t.newer = t.newer, nil
		}
	}
	t.written = now
	if t.lost = t.lost || len(t.newer)+len(p) > tailSize; t.lost {
		t.older, t.newer = nil, nil
	} else {
		t.newer = append(t.newer, p...)
	}
	return len(p), nil
}

// String returns the text, or a note in its place if its start is lost.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lost {
		return fmt.Sprintf("(not shown: over %d KiB came with no pause, and a part cannot be redacted)", tailSize>>10)
	}
	return string(t.older) + string(t.newer)
}

// LastLines returns the last few lines of a text, each short, and indented on a
// line of its own. Redact the text first.
func LastLines(text string) (quoted string) {
	const most, longest = 10, 300
	lines := strings.Split(strings.TrimSpace(text), "\n")
	for _, line := range lines[max(0, len(lines)-most):] {
		if line = strings.TrimSpace(line); len(line) > longest {
			line = strings.ToValidUTF8(line[:longest], "") + "…"
		}
		if line != "" {
			quoted += "\n  " + line
		}
	}
	return quoted
}
