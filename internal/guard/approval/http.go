package approval

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/toolfab/toolfab/internal/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// Path is the route of the list. POST to Path/<id>/approve or Path/<id>/deny decides.
const Path = "/approvals"

// The bodies of the routes.
type (
	// A List answers GET.
	List struct {
		Approvals []*Request `json:"approvals"`
	}
	// A Decision may be the body of a POST, which is answered with the [Request].
	Decision struct {
		Reason string `json:"reason,omitempty"`
	}
	// A Failure comes with any status but 200.
	Failure struct {
		Error string `json:"error"`
	}
)

// Handler serves the routes under [Path]. signIn returns the caller, or else
// answers the request itself.
func (d *Desk) Handler(signIn func(http.ResponseWriter, *http.Request) (service.Caller, bool)) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+Path, func(w http.ResponseWriter, r *http.Request) {
		if caller, ok := signIn(w, r); ok {
			pending, err := d.Pending(r.Context(), caller)
			respond(w, List{pending}, err)
		}
	})
	for verb, status := range map[string]Status{"approve": Approved, "deny": Denied} {
		mux.HandleFunc("POST "+Path+"/{id}/"+verb, func(w http.ResponseWriter, r *http.Request) {
			caller, ok := signIn(w, r)
			if !ok {
				return
			}
			var decision Decision
			if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 16<<10)).Decode(&decision); err != nil && !errors.Is(err, io.EOF) {
				write(w, http.StatusBadRequest, Failure{`the body must be empty, or a short {"reason": "…"}`})
				return
			}
			decided, err := d.Decide(r.Context(), r.PathValue("id"), caller, status, decision.Reason)
			respond(w, decided, err)
		})
	}
	return mux
}

func respond[Body any](w http.ResponseWriter, body Body, err error) {
	status := http.StatusServiceUnavailable
	switch {
	case err == nil:
		write(w, http.StatusOK, body)
		return
	case errors.Is(err, ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, ErrForbidden):
		status = http.StatusForbidden
	case errors.Is(err, ErrSettled):
		status = http.StatusConflict
	}
	write(w, status, Failure{err.Error()})
}

func write[Body any](w http.ResponseWriter, status int, body Body) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(append(rawjson.Marshal(body), '\n')) // a client that left needs no answer
}
