package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/source/webapi"
)

// The places that a value goes to.
const (
	inPath    = "path"
	inQuery   = "query"
	inHeader  = "header"
	inCookie  = "cookie"
	inBody    = "body property"
	wholeBody = "body"
	inForm    = "formData" // a body property, as Swagger 2.0 declares one
)

// A field says where one argument goes, and how it is written there.
type field struct {
	arg, name, in string
	style
	// contentType is that of a multipart part, and file marks one that holds bytes.
	contentType string
	file        bool
	// spans marks a path parameter that keeps its slashes.
	spans bool
}

func (f field) ofBody() bool { return f.in == inBody || f.in == wholeBody }

// parameters lists the path item's parameters and the operation's, which
// replace those of the same name and place.
func (l *loader) parameters(op operation) ([]*node, error) {
	var all []*node
	index := map[string]int{}
	for _, entry := range slices.Concat(op.item.get("parameters").all(), op.get("parameters").all()) {
		p, err := l.resolve(entry)
		if err != nil {
			return nil, err
		}
		name, in := p.get("name").text(), p.get("in").text()
		if in == "" || name == "" && in != wholeBody {
			return nil, errors.New("a parameter lacks its name or its place (in)")
		}
		if in == inHeader {
			name = strings.ToLower(name)
		}
		if i, known := index[in+" "+name]; known {
			all[i] = p
		} else {
			index[in+" "+name], all = len(all), append(all, p)
		}
	}
	return all, nil
}

func (l *loader) addParameters(declared []*node, sign signing, r *request, sig *signature) error {
	greedy := r.nameGreedy(declared)
	unfilled := r.placeholders()
	for _, p := range declared {
		f := field{name: p.get("name").text(), in: p.get("in").text()}
		switch {
		case l.swagger && (f.in == wholeBody || f.in == inForm), f.in == inPath && !slices.Contains(unfilled, f.name), r.owns(f) || sign.owns(f):
			continue
		case !slices.Contains([]string{inPath, inQuery, inHeader, inCookie}, f.in):
			return fmt.Errorf("the parameter %s is in %q, where nothing can be sent", f.name, f.in)
		case f.in == inPath:
			f.spans = cmp.Or(slices.Contains(greedy, f.name), p.get("x-ms-skip-url-encoding").isSet(), p.get("x-multi-segment").isSet())
			unfilled = slices.DeleteFunc(unfilled, func(name string) bool { return name == f.name })
		case f.in != inQuery && !isToken(f.name):
			return fmt.Errorf("%q cannot be the name of a %s", f.name, f.in)
		}
		if err := l.addParameter(p, f, sig); err != nil {
			return fmt.Errorf("the parameter %s: %w", f.name, err)
		}
	}
	if len(unfilled) > 0 {
		return fmt.Errorf("the path has {%s}, but no path parameter has that name", unfilled[0])
	}
	return nil
}

func (l *loader) addParameter(p *node, f field, sig *signature) (err error) {
	described := cmp.Or(p.get("schema"), p) // Swagger 2.0 has the keywords in the parameter itself
	if f.style, err = styleOf(p, f.in, l.swagger); err != nil {
		return err
	}
	if content := p.get("content").all(); len(content) > 0 {
		media, err := l.resolve(content[0])
		if err != nil {
			return err
		}
		described, f.style = media.get("schema"), style{kind: defaultStyle(f.in), asJSON: webapi.IsJSON(webapi.MediaType(content[0].name))}
	}
	s, err := l.inputs.whole(described)
	if text := p.get("description").text(); text != "" {
		s.Object = s.With("description", rawjson.Quote(text))
	}
	sig.refs = append(sig.refs, s.refs...)
	sig.args = append(sig.args, argument{f, s.Object, f.in == inPath || p.get("required").isSet()})
	return err
}

// owns reports whether the transport or the inventory sets a parameter.
func (r *request) owns(f field) bool {
	switch f.in {
	case inQuery:
		return r.fixedQuery.Has(f.name)
	case inCookie:
		return strings.Contains("; "+r.api.Header.Get("Cookie"), "; "+f.name+"=")
	case inHeader:
		const reserved = "accept accept-encoding authorization connection content-length content-type cookie expect host " +
			"keep-alive proxy-authorization te trailer transfer-encoding upgrade x-forwarded-host"
		return r.api.Header.Get(f.name) != "" || slices.Contains(strings.Fields(reserved), strings.ToLower(f.name))
	}
	return false
}

// isToken reports whether a header or a cookie can have the name.
func isToken(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) })
}
