package devices

import (
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/scrapli/scrapligo/transport"
)

// A link is a shell as scrapligo's transport. The library's own has no agent,
// no context and no bound on output. Read blocks, so an idle link costs no CPU.
type link struct {
	shell  *shell
	buffer [16 << 10]byte
	ended  chan struct{} // closed when Read has failed

	mu    sync.Mutex
	meter func(n int) error
	tail  string
	cause error
}

var errHungUp = errors.New("the device closed the connection")

// Open does nothing, as the shell is open already.
func (l *link) Open(*transport.Args) error { return nil }

// Close ends the connection, and with it scrapligo's reader.
func (l *link) Close() error { return l.shell.Close() }

// IsAlive reports whether the device may still answer.
func (l *link) IsAlive() bool { return l.failure() == nil }

// Write types on the device.
func (l *link) Write(b []byte) error {
	_, err := l.shell.Write(b)
	return err
}

// Read fails only with io.EOF: after any other error, scrapligo reads on.
func (l *link) Read(int) ([]byte, error) {
	const tailSize = 200
	n, err := l.shell.Read(l.buffer[:])
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cause = l.meter(n); err != nil && l.cause == nil {
		l.cause = errHungUp
	}
	if l.cause != nil {
		l.Close()
		close(l.ended)
		return nil, io.EOF
	}
	l.tail += string(l.buffer[max(0, n-tailSize):n])
	l.tail = l.tail[max(0, len(l.tail)-tailSize):]
	return l.buffer[:n], nil // scrapligo copies it
}

// setMeter says who counts what arrives from now on. An error from it ends the link.
func (l *link) setMeter(meter func(n int) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.meter = meter
}

func (l *link) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.cause
}

// question returns the line on which the device has stopped, if it asks for an answer.
func (l *link) question() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, line, whole := strings.Cut(l.tail[max(0, strings.LastIndexByte(l.tail, '\n')):], "\n")
	if line = strings.TrimSpace(line); !whole || line == "" || !strings.ContainsAny(line[len(line)-1:], ":?])>#$%-") {
		return ""
	}
	return line
}

// unasked is a meter for what a device prints by itself, such as a banner or log messages.
func unasked() func(int) error {
	left := 1 << 20
	return func(n int) error {
		if left -= n; left < 0 {
			return errors.New("the device printed more than 1 MiB unasked")
		}
		return nil
	}
}
