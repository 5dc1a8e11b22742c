package mcp

import (
	"io"
	"slices"
)

// ReadBody reads an HTTP body of at most limit bytes, or fails with a
// [*TooLongError]. Length is the declared one, or negative if there is none.
func ReadBody(r io.Reader, length int64, limit int) ([]byte, error) {
	if length > int64(limit) {
		return nil, &TooLongError{}
	}
	// A declared length is trusted only so far, since it costs a peer nothing.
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
