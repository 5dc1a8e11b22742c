package openapi

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/webapi"
)

// A request is all that remains of an operation after loading: how to send one.
type request struct {
	api          app.API
	method, base string
	path, query  []piece
	fixedQuery   url.Values // what base_url sets, and no argument may
	accept       string
	shownHeaders []string // of the response
	fields       []field
	body         body

	output *output // nil with no output schema
	limits inventory.Limits
}

func (r *request) call(ctx context.Context, args rawjson.Object) (*service.Reply, error) {
	req, err := r.build(ctx, args)
	if err != nil {
		return service.Refuse(service.BadArguments, "invalid arguments: %v", err), nil
	}
	api := webapi.Traced(ctx, r.api)
	resp, err := api.Do(req)
	if err != nil {
		return webapi.Failure(ctx, err)
	}
	reply := r.output.fit(webapi.Reply(resp, webapi.Shown(req.URL.String()), r.limits.Depth))
	return withHeaders(reply, r.shownHeaders, resp.Header, len(resp.Body) > 0), nil
}

func (r *request) build(ctx context.Context, args rawjson.Object) (*http.Request, error) {
	if err := cmp.Or(r.checkPlaces(args), r.checkNames(args), r.checkSpreadParts(args)); err != nil {
		return nil, err
	}
	address, err := r.url(args)
	if err != nil {
		return nil, err
	}
	contentType, content, err := r.body.encode(r.fields, args)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(content))
	if err != nil {
		return nil, fmt.Errorf("they make no valid URL at %s", r.base)
	}
	req.Header.Set("Accept", r.accept)
	if contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	for name, values := range r.api.Header {
		if name == "Host" {
			req.Host = values[0]
		} else if name == "Accept" || name == "Content-Type" && r.body.encoding != asMultipart {
			req.Header[name] = values
		}
	}
	return req, r.addHeaders(req.Header, args)
}

// checkPlaces refuses an argument that would be lost, which a schema that is not checked lets through.
func (r *request) checkPlaces(args rawjson.Object) error {
	if r.body.encoding != noBody && !slices.ContainsFunc(r.fields, func(f field) bool { return f.in == wholeBody }) {
		return nil
	}
	for _, arg := range args {
		if !slices.ContainsFunc(r.fields, func(f field) bool { return f.arg == arg.Name }) {
			return fmt.Errorf("%s: has no place in the request: see the input schema", arg.Name)
		}
	}
	return nil
}

// checkNames bounds what is not sent as JSON. A query or a form repeats a name
// for each value below it, so a small call could otherwise fill the memory.
func (r *request) checkNames(args rawjson.Object) error {
	total := 0
	for _, arg := range args {
		isParameter := slices.ContainsFunc(r.fields, func(f field) bool { return f.arg == arg.Name && !f.ofBody() })
		if isParameter || r.body.encoding != asJSON {
			total += repeatedNames(arg, 0)
		}
	}
	if total > int(r.limits.Request) {
		return fmt.Errorf("written as a query or a form, they are larger than %d bytes (limits.request)", r.limits.Request)
	}
	return nil
}

func repeatedNames(m rawjson.Member, above int) (total int) {
	above += len(m.Name) + len("[]")
	if m.Value[0] != '{' && m.Value[0] != '[' {
		return above
	}
	for _, inner := range members(m.Value) {
		total += repeatedNames(inner, above)
	}
	return total
}

func (r *request) url(args rawjson.Object) (string, error) {
	path, err := r.fill(r.path, args)
	if err != nil {
		return "", err
	}
	query, err := r.fill(r.query, args)
	if err != nil {
		return "", err
	}
	pairs, err := r.joinPairs(inQuery, "&", args)
	if query = strings.TrimPrefix(query+pairs, "&"); query != "" {
		path += "?" + query
	}
	return r.base + path, err
}

// joinPairs writes the query or cookie parameters, each after a separator.
func (r *request) joinPairs(in, separator string, args rawjson.Object) (string, error) {
	var out strings.Builder
	for _, f := range r.fields {
		value := args.Get(f.arg)
		if f.in != in || value == nil {
			continue
		}
		for _, p := range f.pairs(f.name, value, f.escapeQuery) {
			// An exploded object lets the caller choose the names.
			name, _ := url.QueryUnescape(p.name)
			if err := r.checkOwnName(f, name); err != nil {
				return "", err
			} else if !r.owns(field{name: name, in: in}) {
				out.WriteString(separator + p.name + "=" + p.value)
			}
		}
	}
	return out.String(), nil
}

// checkOwnName keeps one argument from setting the parameter of another, out of
// sight of that one's schema and guardrails.
func (r *request) checkOwnName(f field, name string) error {
	if name == f.name {
		return nil
	}
	for _, other := range r.fields {
		if other.in == f.in && other.arg != f.arg && strings.EqualFold(other.name, strings.TrimSuffix(name, "[]")) {
			return fmt.Errorf("%s: may not set %q: give that as the argument %s", f.arg, name, other.arg)
		}
	}
	return nil
}

// checkSpreadParts is checkOwnName for the objects that are spread over a form.
func (r *request) checkSpreadParts(args rawjson.Object) error {
	for _, f := range r.fields {
		if part := r.body.parts[f.name]; f.in == inBody && r.body.encoding != asJSON && part.explode && part.kind == "form" {
			for _, m := range args.Object(f.arg) {
				if err := r.checkOwnName(f, m.Name); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (r *request) addHeaders(header http.Header, args rawjson.Object) error {
	for _, f := range r.fields {
		if value := args.Get(f.arg); f.in == inHeader && value != nil {
			text := f.text(f.name, value, unescaped)
			if hasControl(text) {
				return fmt.Errorf("%s: a header cannot hold a line break or another control character", f.arg)
			}
			header.Set(f.name, text)
		}
	}
	cookies, err := r.joinPairs(inCookie, "; ", args)
	if cookies != "" {
		header.Set("Cookie", strings.TrimPrefix(r.api.Header.Get("Cookie")+cookies, "; "))
	}
	return err
}

func hasControl(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f })
}
