package results

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

// version is the format of a label and its result.
const version = 2

// A label says whose a result is. It is stored as the object's description.
type label struct {
	Version int       `json:"v"`
	Owner   string    `json:"owner"`
	Service string    `json:"service"`
	Tool    string    `json:"task"`
	Limit   int       `json:"limit"`
	Expires time.Time `json:"expires"`
	// Layout is absent if the object is just the result's JSON, as in version 1.
	Layout *layout `json:"layout,omitempty"`
}

func parseLabel(text string) (l label, err error) {
	if json.Unmarshal([]byte(text), &l) != nil || l.Version < 1 || l.Version > version {
		return l, fmt.Errorf("the result is not stored in a version up to %d, which this release reads: upgrade toolfab", version)
	}
	if l.Layout != nil && l.Layout.Chunk < 1 {
		return l, errDamaged
	}
	return l, nil
}

// ownerOf names a caller. Those with no sign-in and no session are all one, and
// only the handle's secrecy separates them.
func ownerOf(c service.Caller) string {
	if c.User != "" {
		return "user:" + c.User
	}
	return "session:" + c.Session
}

const (
	handlePrefix = "res_"
	handleBytes  = 16
)

// newHandle is the same each time that one call's result is delivered, as a
// task's is at every poll.
func newHandle(callID, owner string, result []byte) string {
	h := sha256.New()
	fmt.Fprintf(h, "%q%q", callID, owner)
	h.Write(result)
	return handlePrefix + hex.EncodeToString(h.Sum(nil)[:handleBytes])
}

func isHandle(text string) bool {
	digits, ok := strings.CutPrefix(text, handlePrefix)
	return ok && len(digits) == 2*handleBytes && strings.Trim(digits, "0123456789abcdef") == ""
}
