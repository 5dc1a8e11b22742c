// Package httpjson writes the answers of the gateway's plain HTTP routes, so
// that they all have the same headers and the same shape of error.
package httpjson

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// Type is the media type of JSON.
const Type = "application/json"

// A Failure is the body of an error, in OAuth's shape, which sign-in must use.
type Failure struct {
	// Code is for programs, and Description for people.
	Code        string `json:"error"`
	Description string `json:"error_description"`
	// Result is what a failed tool returned besides text.
	Result json.RawMessage `json:"result,omitempty"`
	// CallID finds a call that failed in the audit log.
	CallID string `json:"call_id,omitempty"`

	Status int `json:"-"`
	// Allow lists the methods that would work, if the request had another.
	Allow string `json:"-"`
}

// Fail makes a failure.
func Fail(status int, code, format string, args ...any) *Failure {
	return &Failure{Status: status, Code: code, Description: fmt.Sprintf(format, args...)}
}

// Write answers a request with the failure.
func (f *Failure) Write(w http.ResponseWriter) {
	if f.Allow != "" {
		w.Header().Set("Allow", f.Allow)
	}
	write(w, f.Status, Type, rawjson.Marshal(f))
}

// Write answers a request with a value.
func Write(w http.ResponseWriter, value json.RawMessage) { WriteAs(w, Type, value) }

// WriteAs is [Write] under another media type.
func WriteAs(w http.ResponseWriter, contentType string, value json.RawMessage) {
	write(w, http.StatusOK, contentType, value)
}

func write(w http.ResponseWriter, status int, contentType string, body json.RawMessage) {
	header := w.Header()
	header.Set("Content-Type", contentType)
	header.Set("Content-Length", strconv.Itoa(len(body)+1))
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	if Send(w, body) == nil {
		_, _ = w.Write([]byte{'\n'}) // a client that left needs no answer
	}
}

// A client has writeTimeout to take each writeStep, or is dropped.
const (
	writeTimeout = 30 * time.Second
	writeStep    = 1 << 20
)

// Send writes part of a response, so that a client which stops reading cannot
// keep it in memory.
func Send(w http.ResponseWriter, data []byte) error {
	for len(data) > 0 {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout)) // not every writer has deadlines
		n, err := w.Write(data[:min(len(data), writeStep)])
		if err != nil {
			return err
		}
		data = data[n:]
	}
	return nil
}
