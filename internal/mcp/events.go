package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"strconv"
	"time"
)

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
			if r.LastID = id; len(bytes.TrimSpace(data)) > 0 {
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
