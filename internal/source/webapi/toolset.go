package webapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/credential"
)

// A Tool is an operation of an API. It must hold nothing of the document, or
// the document's memory would stay in use.
type Tool struct {
	*service.Tool
	// Call gets arguments that match the input schema.
	Call func(ctx context.Context, args rawjson.Object) (*service.Reply, error)
	// NullIsAbsent lists the arguments that have no way to carry a null.
	NullIsAbsent []string
}

func (t Tool) handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	ctx = limit.WithClaim(ctx, req.Memory)
	args, _ := rawjson.Parse(req.Args) // the preparer wrote them
	if req.Loan != nil && req.Loan.Grant != "" {
		ctx = countingRequests(ctx)
	}
	reply, err := t.Call(credential.For(withTrace(ctx, req.Meta), req.Caller), args)
	if (err != nil || reply.Failed()) && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, err
	}
	return req.AwaitRoom(ctx, reply)
}

// preparer returns what checks the tool's arguments. It compiles the schema on
// first use, as most tools are never called.
func (t Tool) preparer(config Config) func(json.RawMessage) (json.RawMessage, error) {
	log := config.Log
	compile := sync.OnceValues(func() (*schema.Schema, schema.Outline) {
		input, err := schema.Compile(t.InputSchema())
		if err != nil {
			log.Warn("the schema cannot be checked, so only the API judges this tool's arguments", "tool", t.Name, "error", err)
		}
		return input, schema.NewOutline(t.InputSchema())
	})
	return func(raw json.RawMessage) (json.RawMessage, error) {
		input, outline := compile()
		if rawjson.IsNull(raw) {
			raw = json.RawMessage("{}")
		}
		args, err := rawjson.Parse(outline.PlainIntegers(bytes.TrimSpace(raw)))
		if err != nil {
			return nil, errors.New("they must be a JSON object, with each name once")
		}
		raw = slices.DeleteFunc(args, func(m rawjson.Member) bool { return rawjson.IsNull(m.Value) && slices.Contains(t.NullIsAbsent, m.Name) }).JSON()
		return raw, input.ValidateFor(t.Tool, raw)
	}
}

// A Toolset gathers the outcome of one attempt at loading.
type Toolset struct {
	Config
	Instructions string

	tools     schema.Toolbox
	skips     []skip
	renamed   []string
	addresses []string // of its servers
	size      int      // of the definitions
	read      int      // of the documents
	fetched   int
}

type skip struct{ operation, reason string }

// LeaveOut notes an operation that cannot be a tool.
func (s *Toolset) LeaveOut(operation string, reason error) {
	s.skips = append(s.skips, skip{operation, reason.Error()})
}

// Rename returns the name that the inventory gives to an operation, which goes
// by any of the aliases, or else its own.
func (s *Toolset) Rename(own string, aliases ...string) string {
	for _, alias := range append(aliases, own) {
		if name, ok := s.Spec.Names[alias]; ok {
			s.renamed = append(s.renamed, alias)
			return name
		}
	}
	return own
}

// Add adds a tool, given the name that it had before [Toolset.Rename]. An error
// means that a limit is reached, and ends the load.
func (s *Toolset) Add(t Tool, original string) error {
	if original != t.Name {
		t.Original = strings.Clone(original)
	}
	if s.tools.Has(t.Name) {
		s.LeaveOut(t.Name, errors.New("another operation has the same name: rename one"))
		return nil
	}
	if len(s.tools.Tools()) == s.Limits.Tools {
		s.Hits.Hit("limits.tools")
		return fmt.Errorf("there are more than %d operations (limits.tools): choose some with include", s.Limits.Tools)
	}
	if s.size += t.Def.Size(); s.size > int(s.Limits.Document) {
		return fmt.Errorf("the tools' definitions grow past %d bytes (limits.document): choose some with include", s.Limits.Document)
	}
	if s.Spec.OpenAPI != "" {
		t.Validate = new(s.Spec.Validates())
	}
	s.tools.Add(schema.Tool{Tool: t.Tool, Handle: t.handle, Prepare: t.preparer(s.Config)})
	return nil
}

// checkFilled refuses a set in which every operation was skipped.
func (s *Toolset) checkFilled() error {
	if len(s.tools.Tools()) == 0 && len(s.skips) > 0 {
		return fmt.Errorf("no operation can be a tool; %s: %s", s.skips[0].operation, s.skips[0].reason)
	}
	return nil
}

func (s *Toolset) report(failure error) {
	const shownOnFailure = 10 // a missing base_url costs every operation alike
	for i, skip := range s.skips {
		if failure == nil || i < shownOnFailure {
			s.Log.Warn("operation skipped", "operation", skip.operation, "reason", skip.reason)
		}
	}
	if failure != nil {
		s.Log.Warn("service failed, and will be tried again", "error", failure)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(s.Spec.Names)) {
		if !slices.Contains(s.renamed, name) {
			s.Log.Warn("names has an entry for no operation", "name", name)
		}
	}
	if len(s.tools.Tools()) == 0 {
		s.Log.Warn("the service has no tools: the API has no operations, or include and exclude leave none")
		return
	}
	s.Log.Info("API loaded", "tools", len(s.tools.Tools()), "skipped", len(s.skips), "bytes", s.size)
}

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
	if shared := s.Vault.Lister(ctx, s.SignIn().Credential); shared != nil && refused(err) {
		return s.fetch(s.Client("", shared), req, "check the service's auth")
	}
	return text, err
}

func refused(err error) bool {
	status, ok := errors.AsType[*app.StatusError](err)
	return ok && (status.StatusCode == http.StatusUnauthorized || status.StatusCode == http.StatusForbidden)
}

func (s *Toolset) fetch(client app.API, req *http.Request, signInAdvice string) ([]byte, error) {
	client.Retries, client.MaxResponse, client.Client = -1, s.Remaining(), &http.Client{CheckRedirect: sameOriginOnly}
	resp, err := client.Do(req)
	if status, ok := errors.AsType[*app.StatusError](err); ok {
		status.Body = "" // usually an HTML page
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

func sameOriginOnly(req *http.Request, via []*http.Request) error {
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
	case info.Size() > s.Remaining():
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

// Remaining is how many bytes of documents may still be read.
func (s *Toolset) Remaining() int64 { return max(int64(s.Limits.Document)-int64(s.read), 1) }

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
