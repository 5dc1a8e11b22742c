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

	"github.com/modelcontextprotocol/go-sdk/auth"
)

// signInTimeout is how long a person has to sign in.
const signInTimeout = 5 * time.Minute

const exampleRedirect = "http://127.0.0.1:8123/callback"

// A callback is the loopback address to which the browser returns.
type callback struct {
	listener net.Listener
	address  string
	// used means that the flow got as far as the browser.
	used bool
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

// authorize sends a person to the issuer, and waits for them to come back.
func (c *callback) authorize(ctx context.Context, address string, o LoginOptions) (*auth.AuthorizationResult, error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" && u.Scheme != "http" {
		return nil, errors.New("the authorization endpoint is no web address")
	}
	query := u.Query()
	if o.NoResource {
		query.Del("resource")
		u.RawQuery = query.Encode()
	}
	returned := make(chan url.Values, 1)
	server := &http.Server{Handler: receive(query.Get("state"), returned), ReadHeaderTimeout: 10 * time.Second}
	go server.Serve(c.listener) //nolint:errcheck // it ends with ErrServerClosed
	defer server.Close()

	c.used = true
	o.Open(u.String())
	select {
	case query = <-returned:
	case pasted := <-o.Pasted:
		if u, err = url.Parse(strings.TrimSpace(pasted)); err != nil || !u.Query().Has("state") {
			return nil, errors.New("that is not the address that the browser ended at, which starts with " + c.address)
		}
		query = u.Query()
	case <-time.After(signInTimeout):
		return nil, fmt.Errorf("nobody signed in within %v", signInTimeout)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if query.Has("error") {
		return nil, fmt.Errorf("the authorization server answered %s", strings.TrimSpace(query.Get("error")+" "+query.Get("error_description")))
	}
	return &auth.AuthorizationResult{Code: query.Get("code"), State: query.Get("state"), Iss: query.Get("iss")}, nil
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
