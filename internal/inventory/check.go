package inventory

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strconv"

	"github.com/toolfab/toolfab/internal/guardrail"
)

// A defaulter sets its defaults before its keys are read. Structs that are
// always present take theirs from [Default] instead.
type defaulter interface{ setDefaults() }

// A checker judges its keys together once they are read. Its error is given
// the struct's line, or the line of the key if it comes from [fault].
type checker interface{ check() error }

// A keyError is a fault in one key of a struct.
type keyError struct {
	key string
	error
}

func fault(key, format string, args ...any) error {
	return &keyError{key, fmt.Errorf(format, args...)}
}

// An Error is a fault at a line of the file.
type Error struct {
	At      Position
	Message string
}

func (e *Error) Error() string { return e.At.String() + ": " + e.Message }

// A Position is where something stands in the file. The loader fills in any
// struct field of this type.
type Position struct {
	// A setting that has only moved is still the same, so JSON leaves these out.
	File string `json:"-"`
	Line int    `json:"-"`
}

func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Line) }

// Telemetry says where traces go.
type Telemetry struct {
	// OTLP is the address of a collector that takes OTLP over HTTP.
	OTLP    string            `yaml:"otlp"`
	Headers map[string]string `yaml:"headers" inv:"secret"`
}

func (t *Telemetry) check() error { return checkURL("otlp", t.OTLP) }

// Errorf makes an [*Error] at the position.
func (p Position) Errorf(format string, args ...any) error {
	return &Error{At: p, Message: fmt.Sprintf(format, args...)}
}

// checkURL accepts an absent or HTTP URL. It does not quote a wrong one, which
// may hold a password.
func checkURL(key, value string) error {
	if value == "" {
		return nil
	}
	if u, err := url.Parse(value); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return fault(key, "must be a URL that starts with http:// or https://")
	}
	return nil
}

// checkAddress accepts an absent address, or one to listen on.
func checkAddress(key, value string) error {
	if value == "" {
		return nil
	}
	_, port, _ := net.SplitHostPort(value)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return fault(key, "must be a host and a port, such as 127.0.0.1:8001")
	}
	return nil
}

// label names a rule by its place, without the folder that it was loaded from.
func (p Position) label(kind string) string {
	return fmt.Sprintf("%s at %s:%d", kind, filepath.Base(p.File), p.Line)
}

// blameMatch gives a pattern's fault the line of the pattern.
func blameMatch(err error) error {
	if errors.Is(err, guardrail.ErrSyntax) {
		return fault("match", "%w", err)
	}
	return err
}
