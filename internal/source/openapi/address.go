package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/template"
)

// A piece of a path is text that is ready for the wire, or a parameter's name.
type piece struct{ text, parameter string }

// locateAPI works out where an operation's requests go.
func (l *loader) locateAPI(op operation, r *request) error {
	server, err := url.Parse(l.server(op))
	if err != nil {
		server = &url.URL{} // base_url may make up for it
	}
	if l.origin != nil {
		server = l.origin.ResolveReference(server)
	}
	prefix, query := server.EscapedPath(), server.RawQuery
	if l.set.Spec.BaseURL != "" {
		server, _ = url.Parse(l.set.Spec.BaseURL)               // the inventory checked it
		query = strings.ReplaceAll(server.RawQuery, "{", "%7B") // a key in it may hold braces
		if strings.Trim(server.Path, "/") != "" {
			prefix = server.EscapedPath()
		}
	}
	if server.Scheme == "" {
		server.Scheme = "https"
	}
	if server.Host == "" || server.Scheme != "http" && server.Scheme != "https" {
		return errors.New("the document does not say where the API is: give the service a base_url")
	}
	r.base = server.Scheme + "://" + server.Host
	template, _, _ := strings.Cut(op.path, "#") // some documents tell operations apart by a fragment
	template, own, _ := strings.Cut(template, "?")
	r.path = append([]piece{{text: strings.TrimSuffix(path.Clean("/"+prefix), "/")}}, pieces("/"+strings.TrimPrefix(template, "/"))...)
	r.query = pieces(strings.Trim(query+"&"+own, "&"))
	r.fixedQuery, _ = url.ParseQuery(query)
	return nil
}

// server is the operation's first server, with its variables' defaults filled in.
func (l *loader) server(op operation) string {
	if l.swagger {
		address := "/" + strings.TrimPrefix(l.root.get("basePath").text(), "/")
		if host := l.root.get("host").text(); host != "" {
			address = "//" + host + address
			if schemes := cmp.Or(op.get("schemes"), l.root.get("schemes")).texts(); slices.Contains(schemes, "https") {
				address = "https:" + address
			} else if slices.Contains(schemes, "http") {
				address = "http:" + address
			}
		}
		return address
	}
	server := cmp.Or(op.get("servers").get("0"), op.item.get("servers").get("0"), l.root.get("servers").get("0"))
	var defaults []string
	for _, variable := range server.get("variables").all() {
		defaults = append(defaults, "{"+variable.name+"}", variable.get("default").text())
	}
	// A variable with no default leaves braces, which no host may have.
	address := strings.NewReplacer(defaults...).Replace(cmp.Or(server.get("url").text(), "/"))
	if _, err := url.Parse(address); err != nil {
		_, rest, _ := strings.Cut(address, "://")
		_, rest, _ = strings.Cut(rest, "/")
		return "unknown:///" + rest
	}
	return address
}

// pieces splits a template. Its text is escaped here, since net/url would
// otherwise escape the whole path afresh and turn a value's %2F into a slash.
func pieces(template string) (all []piece) {
	const allowed = "/!$&'()*+,;=:@%"
	for {
		before, rest, _ := strings.Cut(template, "{")
		name, after, found := strings.Cut(rest, "}")
		if !found || name == "" {
			return append(all, piece{text: escapeExcept(template, allowed)})
		}
		all, template = append(all, piece{text: escapeExcept(before, allowed)}, piece{parameter: name}), after
	}
}

func (r *request) placeholders() (names []string) {
	for _, p := range slices.Concat(r.path, r.query) {
		if p.parameter != "" {
			names = append(names, p.parameter)
		}
	}
	return names
}

// nameGreedy makes plain placeholders of {+name} and {name+}, and returns their names.
func (r *request) nameGreedy(declared []*node) (names []string) {
	for i, p := range r.path {
		literal := slices.ContainsFunc(declared, func(n *node) bool { return n.get("name").text() == p.parameter })
		if name := strings.Trim(p.parameter, "+"); name != p.parameter && name != "" {
			if literal {
				name = p.parameter
			}
			r.path[i].parameter, names = name, append(names, name)
		}
	}
	return names
}

// fill puts the path parameters into a template.
func (r *request) fill(pieces []piece, args rawjson.Object) (string, error) {
	var out strings.Builder
	var starts []int
	var owners []string
	for _, p := range pieces {
		out.WriteString(p.text)
		i := slices.IndexFunc(r.fields, func(f field) bool { return f.in == inPath && f.name == p.parameter })
		if i < 0 {
			continue
		}
		segments, err := r.fields[i].segments(args, strings.HasSuffix(out.String(), "/"))
		if err != nil {
			return "", err
		}
		for _, segment := range segments {
			starts, owners = append(starts, out.Len()), append(owners, r.fields[i].arg)
			out.WriteString(segment)
		}
	}
	filled := out.String()
	for i, start := range starts {
		segment, _, _ := strings.Cut(filled[strings.LastIndexByte(filled[:start], '/')+1:], "/")
		if decoded, _ := url.PathUnescape(segment); template.LeavesSegment(decoded) {
			return "", fmt.Errorf("%s: must not be or hold the step . or .., which would name another path", owners[i])
		}
	}
	return filled, nil
}

// segments writes a path parameter, cut after each slash that it keeps.
func (f field) segments(args rawjson.Object, afterSlash bool) ([]string, error) {
	value := args.Get(f.arg)
	if value == nil {
		return nil, fmt.Errorf("%s: is required", f.arg)
	}
	text := f.text(f.name, value, escape)
	if f.spans {
		if text = strings.ReplaceAll(text, "%2F", "/"); afterSlash {
			text = strings.TrimPrefix(text, "/") // resource IDs are written with one
		}
	}
	if text == "" || strings.HasSuffix(text, "/") || strings.Contains(text, "//") {
		return nil, fmt.Errorf("%s: must not be empty or have an empty step, which would name another path", f.arg)
	}
	return strings.SplitAfter(text, "/"), nil
}
