package client

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/service"
)

// A meter shows a call's progress: on a terminal as one line that changes, and
// elsewhere as at most a line a second.
type meter struct {
	w       io.Writer
	inPlace bool

	mu    sync.Mutex
	shown time.Time
}

func newMeter(w io.Writer) *meter { return &meter{w: w, inPlace: takesANSI(w)} }

const eraseLine = "\r\x1b[K"

func (m *meter) show(n service.Notice) {
	if n.Method != service.Progress {
		return
	}
	text := "progress: " + string(n.Params.Get("progress"))
	if total := string(n.Params.Get("total")); total != "" && total != "null" {
		text += "/" + total
	}
	text = term.Escape(strings.Join(strings.Fields(text+" "+n.Params.Text("message")), " "))

	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case m.inPlace:
		fmt.Fprintf(m.w, "%s%.79s", eraseLine, text)
	case time.Since(m.shown) >= time.Second:
		fmt.Fprintln(m.w, text)
	default:
		return
	}
	m.shown = time.Now()
}

func (m *meter) clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.inPlace && !m.shown.IsZero() {
		fmt.Fprint(m.w, eraseLine)
		m.shown = time.Time{}
	}
}
