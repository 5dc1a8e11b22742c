package target

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"net"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A request is the first line on a connection, which the daemon answers with its
// Status. After use, the connection carries MCP.
type request struct {
	Verb string        `json:"verb"`
	Idle time.Duration `json:"idle,omitempty"`
}

const (
	use    = "use"
	status = "status"
	stop   = "stop"

	// socketSuffix holds the version of this exchange: daemons of another
	// release go unseen, and end when they are idle.
	socketSuffix = ".v1"
)

// A DaemonStatus describes a running daemon.
type DaemonStatus struct {
	ID      string    `json:"id"`
	Target  string    `json:"target"`
	PID     int       `json:"pid"`
	Started time.Time `json:"started"`
	// Expires is zero while it is in use.
	Expires time.Time `json:"expires,omitzero"`
}

// A link is a connection, with what has been read ahead on it.
type link struct {
	*net.UnixConn
	r *bufio.Reader
}

func (l link) Read(p []byte) (int, error) { return l.r.Read(p) }

// WriteTo hides the connection's own, which would skip what was read ahead.
func (l link) WriteTo(w io.Writer) (int64, error) { return l.r.WriteTo(w) }

func (l link) send(line json.RawMessage) error {
	_, err := l.Write(append(line, '\n'))
	return err
}

func receive[T any](l link) (message T, err error) {
	line, err := l.r.ReadSlice('\n')
	if err == nil {
		err = errors.Join(json.Unmarshal(line, &message), l.SetDeadline(time.Time{}))
	}
	return message, err
}

func newLink(conn *net.UnixConn) link {
	_ = conn.SetDeadline(time.Now().Add(5 * time.Second)) // for the first line; a failure shows there
	return link{conn, bufio.NewReader(conn)}
}

func greet(socket string, r request) (link, DaemonStatus, error) {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return link{}, DaemonStatus{}, err
	}
	l := newLink(conn)
	_ = l.send(rawjson.Marshal(r)) // a failure shows in the answer
	s, err := receive[DaemonStatus](l)
	if err != nil {
		l.Close()
	}
	return l, s, err
}
