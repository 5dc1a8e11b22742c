package webapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/source/credential"
)

// The ways in which a document is refused.
var (
	ErrTooLarge  = errors.New("limits.document")
	ErrElsewhere = errors.New("it redirects to another origin")
	ErrNotText   = errors.New("no API document")
)

// IsURL tells a document's URL from the name of a file.
func IsURL(location string) bool {
	return strings.HasPrefix(location, "http://") || strings.HasPrefix(location, "https://")
}

// Shown leaves out the parts of a location that may hold a secret.
func Shown(location string) string {
	if u, err := url.Parse(location); err == nil && IsURL(location) {
		return u.Scheme + "://" + u.Host + u.EscapedPath()
	}
	return location
}

// SameOrigin reports whether two URLs have one scheme, host and port.
func SameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host) }

// Read returns the text of a file or a URL. The service's headers go along only
// to the origin of api, and so does its shared credential if that is asked for.
func (s *Toolset) Read(ctx context.Context, location, api string) ([]byte, error) {
	if !IsURL(location) {
		return s.ReadFile(os.Stat, os.Open, location)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return nil, errors.New("the document's address is no URL")
	}
	home, err := url.Parse(api)
	if err != nil || !SameOrigin(home, req.URL) {
		return s.fetch(app.API{Timeout: -1}, req, "headers and auth go only to the API's own origin (base_url), so give that, or save the document as a file")
	}
	text, err := s.fetch(s.Client("", nil), req, "give the service's auth a secret")
	if shared := credential.Shared(s.SignIn().Credential); shared != nil && refused(err) {
		return s.fetch(s.Client("", shared), req, "check the service's auth")
	}
	return text, err
}

func refused(err error) bool {
	status, ok := errors.AsType[*app.StatusError](err)
	return ok && (status.StatusCode == http.StatusUnauthorized || status.StatusCode == http.StatusForbidden)
}

func (s *Toolset) fetch(client app.API, req *http.Request, signInAdvice string) ([]byte, error) {
	client.Retries, client.MaxResponse, client.Client = -1, s.Room(), &http.Client{CheckRedirect: stayHome}
	resp, err := client.Do(req)
	if status, ok := errors.AsType[*app.StatusError](err); ok {
		status.Body = "" // a page, as a rule
	}
	switch {
	case refused(err):
		return nil, fmt.Errorf("%w: %s", err, signInAdvice)
	case errors.Is(err, app.ErrTooLarge):
		return nil, s.tooLarge(req.URL.String())
	case err != nil:
		return nil, err
	}
	return s.Count(req.URL.String(), resp.Body)
}

func stayHome(req *http.Request, via []*http.Request) error {
	const mostRedirects = 10
	from := via[len(via)-1].URL
	upgrade := req.URL.Scheme == "https" && from.Port() == "" && strings.EqualFold(req.URL.Host, from.Host)
	if !SameOrigin(req.URL, from) && !upgrade {
		return fmt.Errorf("%w: if you trust it, use %s", ErrElsewhere, Shown(req.URL.String()))
	}
	if len(via) > mostRedirects {
		return errors.New("it redirects in a loop")
	}
	return nil
}

// ReadFile returns the text of a file, by way of functions that may confine it.
func (s *Toolset) ReadFile(stat func(string) (os.FileInfo, error), open func(string) (*os.File, error), name string) ([]byte, error) {
	info, err := stat(name)
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot read %s: %w", name, errors.Unwrap(err))
	case !info.Mode().IsRegular(): // opening a pipe would wait for ever
		return nil, fmt.Errorf("%s is not a file", name)
	case info.Size() > s.Room():
		return nil, s.tooLarge(name)
	}
	f, err := open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(f, data); err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	return s.Count(name, data)
}

// Room is how many bytes of documents may still be read.
func (s *Toolset) Room() int64 { return max(int64(s.Limits.Document)-int64(s.read), 1) }

// Count charges a document to limits.document, and returns it as UTF-8.
func (s *Toolset) Count(location string, data []byte) ([]byte, error) {
	const leastCost = 4 << 10 // so that the number of files is bounded too
	if s.read += len(data); s.read > int(s.Limits.Document) {
		return nil, s.tooLarge(location)
	}
	if s.fetched++; s.fetched > 1 {
		s.read += max(leastCost-len(data), 0)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s is %w: %w", Shown(location), ErrNotText, err)
	}
	return text, nil
}

func (s *Toolset) tooLarge(location string) error {
	return fmt.Errorf("%s takes the API's documents past %d bytes (%w)", Shown(location), s.Limits.Document, ErrTooLarge)
}
