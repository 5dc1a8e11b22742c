package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"sync"
	"time"
)

// A LineReader reads lines of any length up to a limit, in linear time.
type LineReader struct {
	in      *bufio.Reader
	limit   int
	endsCR  bool // whether a lone CR ends a line, as in an event stream
	afterCR bool
}

// NewLineReader reads lines that end in LF or CRLF.
func NewLineReader(r io.Reader, limit int) *LineReader {
	return &LineReader{in: bufio.NewReaderSize(r, 64<<10), limit: limit}
}

// A TooLongError reports a line that was skipped. Reading may go on.
type TooLongError struct {
	// ID is the id of the message on that line, if it stood at either end.
	ID json.RawMessage
	// Request means that the message had a method, so the id is its sender's.
	Request bool
}

func (*TooLongError) Error() string { return "message too long" }

// Next returns the next line, which the caller may retain, without its ending.
func (r *LineReader) Next() ([]byte, error) {
	chunk, ended, err := r.chunk()
	switch {
	case err != nil:
		return nil, err
	case ended && len(chunk) <= r.limit:
		return bytes.Clone(bytes.TrimSuffix(chunk, []byte("\r"))), nil
	}
	// A long line is gathered in a pooled buffer, and then allocated once.
	buffer := buffers.Get().(*[]byte)
	line, err := r.gather(append((*buffer)[:0], chunk...), ended)
	if cap(line) > maxBuffer {
		return line, err
	}
	defer buffers.Put(buffer)
	*buffer = line
	return bytes.Clone(line), err
}

const maxBuffer = 8 << 20

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// gather appends the rest of a line to its start.
func (r *LineReader) gather(line []byte, ended bool) ([]byte, error) {
	for !ended && len(line) <= r.limit {
		chunk, end, err := r.chunk()
		if errors.Is(err, io.EOF) && len(line) > 0 {
			return line, nil
		}
		if err != nil {
			return nil, err
		}
		if len(chunk) > cap(line)-len(line) {
			line = slices.Grow(line, max(len(chunk), len(line)))
		}
		line, ended = append(line, chunk...), end
	}
	if len(line) > r.limit {
		return nil, r.skip(line, ended)
	}
	return bytes.TrimSuffix(line, []byte("\r")), nil
}

// chunk returns buffered bytes up to the next line ending.
func (r *LineReader) chunk() (chunk []byte, ended bool, err error) {
	if _, err := r.in.Peek(1); err != nil {
		return nil, false, err
	}
	buffered, _ := r.in.Peek(r.in.Buffered())
	afterCR := r.afterCR
	r.afterCR = false
	if afterCR && buffered[0] == '\n' {
		_, err = r.in.Discard(1)
		return nil, false, err
	}
	chunk, _, ended = bytes.Cut(buffered, []byte("\n"))
	if r.endsCR {
		chunk, _, r.afterCR = bytes.Cut(chunk, []byte("\r"))
		ended = ended || r.afterCR
	}
	_, err = r.in.Discard(min(len(chunk)+1, len(buffered)))
	return chunk, ended, err
}

// edge is how much of each end of a line is searched for its envelope.
const edge = 128

// skip drops the rest of a line, keeping its ends to look for an id in.
func (r *LineReader) skip(line []byte, ended bool) error {
	tail := line
	for !ended {
		chunk, end, err := r.chunk()
		tail = slices.Concat(tail[max(0, len(tail)-edge):], chunk)
		ended = end || err != nil
	}
	envelope := envelopeOf(line, tail)
	return &TooLongError{findID(envelope), bytes.Contains(envelope, []byte(`"method"`))}
}

// responseID returns the id on a line that [Parse] refuses but that was clearly
// meant as a response, such as one with Python's NaN in it. Otherwise it is nil.
func responseID(line []byte) json.RawMessage {
	if !bytes.HasPrefix(line, []byte("{")) {
		return nil
	}
	envelope := envelopeOf(line, line)
	if !bytes.Contains(envelope, []byte(`"jsonrpc"`)) || bytes.Contains(envelope, []byte(`"method"`)) {
		return nil
	}
	return findID(envelope)
}

// envelopeOf joins what stands before a message's first inner object and after its last.
func envelopeOf(head, tail []byte) []byte {
	head, _, _ = bytes.Cut(head[1:min(edge, len(head))], []byte("{"))
	tail = bytes.TrimSuffix(bytes.TrimSpace(tail[max(0, len(tail)-edge):]), []byte("}"))
	return slices.Concat(bytes.TrimSuffix(head, []byte("}")), []byte(","), tail[bytes.LastIndexByte(tail, '}')+1:])
}

func findID(fragment []byte) json.RawMessage {
	_, after, _ := bytes.Cut(fragment, []byte(`"id":`))
	id, _, _ := bytes.Cut(after, []byte(","))
	if id = bytes.TrimSpace(id); !json.Valid(id) || !validID(id) {
		return nil
	}
	return slices.Clone(id)
}

// An EventReader reads a stream of server-sent events.
type EventReader struct {
	// LastID and Retry say where and when to resume a stream that broke.
	LastID string
	Retry  time.Duration

	lines LineReader
}

// NewEventReader reads events whose data is at most limit bytes.
func NewEventReader(r io.Reader, limit int) *EventReader {
	return &EventReader{lines: LineReader{in: bufio.NewReader(r), limit: limit, endsCR: true}}
}

// Next returns the type and data of the next event that has data.
func (r *EventReader) Next() (kind string, data []byte, err error) {
	// An id counts once its event is whole: resuming after half of one would skip it.
	for id := r.LastID; ; {
		line, err := r.lines.Next()
		// Some servers omit the last blank line, and some proxies end a stream mid-event.
		if err == io.EOF && json.Valid(data) { //nolint:errorlint // a bare EOF only
			r.LastID = id
			return kind, data, nil
		}
		if err != nil {
			return "", nil, err
		}
		if len(line) == 0 {
			r.LastID = id
			if len(bytes.TrimSpace(data)) > 0 {
				return kind, data, nil
			}
			kind, data = "", nil
			continue
		}
		field, value, _ := bytes.Cut(bytes.TrimPrefix(line, []byte("\ufeff")), []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "event":
			kind = string(value)
		case "id":
			id = string(value)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				r.Retry = time.Duration(ms) * time.Millisecond
			}
		case "data":
			if data == nil {
				data = value
			} else if data = append(append(data, '\n'), value...); len(data) > r.lines.limit {
				return "", nil, &TooLongError{}
			}
		}
	}
}

// ReadBody reads an HTTP body of at most limit bytes, or fails with a
// [*TooLongError]. Length is the declared one, or negative if there is none.
func ReadBody(r io.Reader, length int64, limit int) ([]byte, error) {
	if length > int64(limit) {
		return nil, &TooLongError{}
	}
	// The buffer allocated in advance is capped, since a peer can declare any length.
	const trusted, guess = 4 << 20, 2 << 10
	if length < 0 {
		length = guess
	}
	body := make([]byte, 0, min(length, trusted)+1)
	for {
		n, err := r.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		switch {
		case len(body) > limit:
			return nil, &TooLongError{}
		case err == io.EOF:
			return body, nil
		case err != nil:
			return nil, err
		case len(body) == cap(body):
			body = slices.Grow(body, min(3*len(body), limit+1-len(body)))
		}
	}
}
