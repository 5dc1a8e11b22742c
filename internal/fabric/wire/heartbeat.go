package wire

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

// How often workers and callers show that they live, and how long a silence
// means that they do not.
const (
	Pulse   = 1500 * time.Millisecond
	Silence = 6 * time.Second
)

// A Heartbeat says that a worker is alive. An [Announcement] of each of its
// services goes before it.
type Heartbeat struct {
	// Protocol and Instance have the same form in every revision.
	Protocol int `json:"protocol"`
	// Instance tells this run of the worker from others of the same name.
	Instance string    `json:"instance"`
	Version  string    `json:"version,omitempty"`
	Started  time.Time `json:"started"`
	Services []string  `json:"services"`
	MaxCalls int       `json:"max_calls"`
	// MaxRequest and MaxDepth are its limits on a call's arguments. Zero is no limit.
	MaxRequest int `json:"max_request,omitempty"`
	MaxDepth   int `json:"max_depth,omitempty"`
	// Confirms means that it heeds [Envelope.Confirm].
	Confirms bool `json:"confirms,omitempty"`
	// Draining means that it takes no new calls, and Gone that it has stopped.
	Draining bool `json:"draining,omitempty"`
	Gone     bool `json:"gone,omitempty"`
}

// An Announcement says that a worker hosts a service. The service's name is
// in the subject, where the broker checks it against the worker's credential.
type Announcement struct {
	Instance string        `json:"instance"`
	Digest   string        `json:"digest"`
	State    service.State `json:"state"`
	Error    string        `json:"error,omitempty"`
	// Timeout is how long the worker gives a call to the service.
	Timeout time.Duration `json:"timeout"`
	// Devices means that the catalog has hosts.
	Devices bool `json:"devices,omitempty"`
}

// Digest identifies an encoded catalog.
func Digest(catalog []byte) string {
	sum := sha256.Sum256(catalog)
	return hex.EncodeToString(sum[:])
}
