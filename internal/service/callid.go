package service

import (
	"errors"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// MetaCallID is the key in a tool error's _meta for the id of its call.
const MetaCallID = "toolfab/callId"

// An identified error ends with the id of its call.
type identified struct {
	cause error
	id    string
}

func (e identified) Error() string { return AsError(e.cause).Message + " (call " + e.id + ")" }

func (e identified) Unwrap() error { return e.cause }

// Identify gives a failure the id by which the audit log knows its call. An error
// gets it in its message. A tool's own words stay as they are, so a tool error
// gets it in _meta. A success is returned as it is.
func Identify(id string, reply *Reply, err error) (*Reply, error) {
	switch {
	case id == "":
	case err != nil:
		return nil, identified{err, id}
	case reply.Failed():
		reply = new(*reply)
		reply.Result = reply.Result.With("_meta", reply.Result.Object("_meta").With(MetaCallID, rawjson.Quote(id)).JSON())
	}
	return reply, err
}

// CallID is the id that [Identify] gave a tool error, or "".
func (r *Reply) CallID() string { return r.Result.Object("_meta").Text(MetaCallID) }

// CallIDOf is the id that [Identify] gave an error, or "".
func CallIDOf(err error) string {
	e, _ := errors.AsType[identified](err)
	return e.id
}
