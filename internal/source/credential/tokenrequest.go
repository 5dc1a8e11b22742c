package credential

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
)

// tokenRequestFix corrects the SDK's token request, for which it has no options.
type tokenRequestFix struct {
	next       http.RoundTripper
	noResource bool
}

func (t tokenRequestFix) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Header.Get("Content-Type") != "application/x-www-form-urlencoded" {
		return t.next.RoundTrip(req)
	}
	defer req.Body.Close()
	req = req.Clone(req.Context())
	if err := req.ParseForm(); err != nil {
		return nil, err
	}
	if t.noResource {
		req.PostForm.Del("resource")
	}
	// A client with no secret must name itself in the form (RFC 6749, 4.1.3).
	if escaped, secret, basic := req.BasicAuth(); basic && secret == "" {
		id, _ := url.QueryUnescape(escaped) // package oauth2 escaped it
		req.PostForm.Set("client_id", id)
		req.Header.Del("Authorization")
	}
	form := req.PostForm.Encode()
	req.Body, req.GetBody, req.ContentLength = io.NopCloser(strings.NewReader(form)), nil, int64(len(form))
	return sameOrigin{t.next}.RoundTrip(req)
}

// sameOrigin stops a token request, whose form holds secrets, from being
// redirected to another origin.
type sameOrigin struct{ next http.RoundTripper }

func (t sameOrigin) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err != nil || resp.StatusCode/100 != 3 {
		return resp, err
	}
	if to, err := req.URL.Parse(resp.Header.Get("Location")); err != nil || to.Scheme != req.URL.Scheme || to.Host != req.URL.Host {
		resp.Body.Close()
		return nil, errors.New("the token endpoint redirects to another origin, where credentials must not follow")
	}
	return resp, nil
}
