package mcpdoor

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/publish"
)

// sharedVersion is the format of tickets, records and notes.
const sharedVersion = 1

// maxTicketCapabilities keeps an id well within the 4 KiB that nginx allows a
// response's headers. Larger capabilities go in the session's record.
const maxTicketCapabilities = 1 << 10

// A ticket is what never changes about a session. The client holds it, signed,
// in the session's id, so that starting a session stores nothing.
type ticket struct {
	Client       string          `json:"n,omitempty"`
	Version      int             `json:"v"`
	Revision     string          `json:"r"`
	Capabilities json.RawMessage `json:"c,omitempty"`
	Started      int64           `json:"t"` // in Unix milliseconds
	// Lists are the fingerprints at the start, in the order of listMethods.
	Lists [3]uint64 `json:"l"`
}

// keyOf is the part of an id that names the session. It is not enough to use it.
func keyOf(id string) string {
	key, _, _ := strings.Cut(id, ".")
	return key
}

// A signer binds ids to a user and a scope.
type signer struct {
	secret []byte
	scope  publish.Scope
	user   string
}

func (s signer) signature(text string) string {
	mac := hmac.New(sha256.New, s.secret)
	mac.Write(rawjson.Marshal([][]byte{[]byte(s.scope), []byte(s.user), []byte(text)}))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// id is KEY.TICKET.SIGNATURE.
func (s signer) id(key string, t ticket) string {
	text := key + "." + base64.RawURLEncoding.EncodeToString(rawjson.Marshal(t))
	return text + "." + s.signature(text)
}

func (s signer) open(id string) (t ticket, ok bool) {
	parts := strings.SplitN(id, ".", 3)
	if len(parts) != 3 || !hmac.Equal([]byte(parts[2]), []byte(s.signature(parts[0]+"."+parts[1]))) {
		return t, false
	}
	data, err := base64.RawURLEncoding.DecodeString(parts[1])
	ok = err == nil && json.Unmarshal(data, &t) == nil && t.Version == sharedVersion
	return t, ok
}
