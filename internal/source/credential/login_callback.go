package credential

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// signInTimeout is how long a person has to sign in.
const signInTimeout = 5 * time.Minute

const exampleRedirect = "http://127.0.0.1:8123/callback"

// A callback is the loopback address to which the browser returns.
type callback struct {
	listener net.Listener
	address  string
}

// listen takes a client's redirect URI, or else any free port.
func listen(address string) (*callback, error) {
	u, err := url.Parse(cmp.Or(address, "http://127.0.0.1:0"))
	if err != nil || u.Scheme != "http" || u.Port() == "" || !slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, u.Hostname()) {
		return nil, fmt.Errorf("the redirect URI %q must be a port on this machine, as in %s", address, exampleRedirect)
	}
	listener, err := net.Listen("tcp", u.Host)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for the browser's return: %w", err)
	}
	return &callback{listener: listener, address: cmp.Or(address, "http://"+listener.Addr().String()+"/callback")}, nil
}

func (c *callback) close() { c.listener.Close() }

// authorize sends a person to the issuer, and returns the query that they come back with.
func (c *callback) authorize(ctx context.Context, address, state string, o LoginOptions) (url.Values, error) {
	returned := make(chan url.Values, 1)
	server := &http.Server{Handler: receive(state, returned), ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(c.listener) //nolint:errcheck // it ends with ErrServerClosed
	defer server.Close()

	o.Open(address)
	select {
	case query := <-returned:
		return query, nil
	case pasted := <-o.Pasted:
		u, err := url.Parse(strings.TrimSpace(pasted))
		if err != nil || !u.Query().Has("state") {
			return nil, errors.New("that is not the address that the browser ended at, which starts with " + c.address)
		}
		if u.Query().Get("state") != state {
			return nil, errors.New("that address is from another sign-in, as its state differs: run toolfab login again")
		}
		return u.Query(), nil
	case <-time.After(signInTimeout):
		return nil, fmt.Errorf("nobody signed in within %v", signInTimeout)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// receive passes on the browser's return. Any page can send requests to a
// loopback port, so those without the state change nothing.
func receive(state string, returned chan<- url.Values) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if query.Get("state") != state {
			http.Error(w, "This is not the sign-in that Toolfab is waiting for.", http.StatusBadRequest)
			return
		}
		const page = "You can close this page and return to the terminal.\n"
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("Content-Length", strconv.Itoa(len(page)))
		fmt.Fprint(w, page)
		_ = http.NewResponseController(w).Flush() // the server closes as soon as it has the answer
		select {
		case returned <- query:
		default:
		}
	}
}
