package approval

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// Path is the route of the list. POST to Path/<id>/approve or Path/<id>/deny decides.
const Path = "/approvals"

// The bodies of the routes.
type (
	// A List answers GET.
	List struct {
		Approvals []Info `json:"approvals"`
	}
	// A Decision may be the body of a POST, which is answered with the [Info].
	Decision struct {
		Reason string `json:"reason,omitempty"`
	}
)

// ServeList answers a GET of [Path] by a caller who has signed in.
func (d *Desk) ServeList(w http.ResponseWriter, r *http.Request, caller service.Caller) {
	pending, err := d.Pending(r.Context(), caller)
	if err != nil {
		failureOf(err).Write(w)
		return
	}
	httpjson.Write(w, rawjson.Marshal(List{pending}))
}

// ServeOne answers a GET whose path has the wildcard id, whatever became of the request.
func (d *Desk) ServeOne(w http.ResponseWriter, r *http.Request, caller service.Caller) {
	if err := d.confirmQuorum(r.Context()); err != nil {
		failureOf(err).Write(w)
		return
	}
	found, err := d.Get(r.Context(), r.PathValue("id"))
	if err == nil && !d.concerns(found, caller) {
		err = ErrNotFound
	}
	if err != nil {
		failureOf(err).Write(w)
		return
	}
	httpjson.Write(w, rawjson.Marshal(found.shownTo(caller)))
}

// ServeDecision answers a POST whose path has the wildcard id.
func (d *Desk) ServeDecision(status Status) func(http.ResponseWriter, *http.Request, service.Caller) {
	return func(w http.ResponseWriter, r *http.Request, caller service.Caller) {
		var decision Decision
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 16<<10)).Decode(&decision); err != nil && !errors.Is(err, io.EOF) {
			httpjson.Fail(http.StatusBadRequest, "bad_arguments", `the body must be empty, or a short {"reason": "…"}`).Write(w)
			return
		}
		decided, err := d.Decide(r.Context(), r.PathValue("id"), caller, status, decision.Reason)
		if err != nil {
			failureOf(err).Write(w)
			return
		}
		httpjson.Write(w, rawjson.Marshal(decided.shownTo(caller)))
	}
}

func failureOf(err error) *httpjson.Failure {
	status, code := http.StatusServiceUnavailable, "unavailable"
	switch {
	case errors.Is(err, ErrNotFound):
		status, code = http.StatusNotFound, "not_found"
	case errors.Is(err, ErrForbidden):
		status, code = http.StatusForbidden, "forbidden"
	case errors.Is(err, ErrSettled):
		status, code = http.StatusConflict, "not_pending"
	}
	return httpjson.Fail(status, code, "%v", err)
}
