package wire

import (
	"encoding/binary"
	"errors"
	"math"
)

// Version is the revision of this protocol. A worker of a later one is not listed.
// It need not rise for a new field or kind of frame, which older releases pass over.
const Version = 1

// A Kind says what a frame means.
type Kind byte

// The kinds of frame. Only the first three may come in chunks.
const (
	Request Kind = iota + 1 // to the worker
	Notice                  // from the worker
	Outcome                 // from the worker; ends the call
	Ack                     // a chunk arrived
	Cancel                  // the caller stopped waiting
	Probe                   // the caller still waits
	Unknown                 // the worker knows no such call; ends it
	Forget                  // the body is the key of a durable call to cancel or drop
	Ready                   // the worker is about to start the call, if the caller still waits
	Start                   // the answer to Ready
)

// A Frame is one NATS message of a call.
type Frame struct {
	Kind   Kind
	Caller string
	Call   uint64
	// Body is the part at Offset of a message of Total bytes.
	Offset, Total int
	Body          []byte
}

// frameOverhead bounds all of a frame but its body.
const frameOverhead = 128

var errFrame = errors.New("malformed frame")

// Append appends the frame's bytes to data.
func (f Frame) Append(data []byte) []byte {
	data = append(data, Version, byte(f.Kind))
	for _, n := range [...]uint64{f.Call, uint64(f.Offset), uint64(f.Total), uint64(len(f.Caller))} {
		data = binary.AppendUvarint(data, n)
	}
	return append(append(data, f.Caller...), f.Body...)
}

// ParseFrame reads a frame, whose body aliases data.
func ParseFrame(data []byte) (Frame, error) {
	if len(data) < 2 || data[0] != Version {
		return Frame{}, errFrame
	}
	kind, data := Kind(data[1]), data[2:]
	var fields [4]uint64
	for i := range fields {
		n, width := binary.Uvarint(data)
		if width <= 0 || (i > 0 && n > math.MaxInt32) {
			return Frame{}, errFrame
		}
		fields[i], data = n, data[width:]
	}
	offset, total, callerLen := int(fields[1]), int(fields[2]), int(fields[3])
	if callerLen > len(data) || len(data)-callerLen > total-offset {
		return Frame{}, errFrame
	}
	return Frame{kind, string(data[:callerLen]), fields[0], offset, total, data[callerLen:]}, nil
}
