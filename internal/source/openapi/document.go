package openapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/yamljson"
	"github.com/toolfab/toolfab/internal/source/webapi"
)

// longestChain bounds references that lead straight to other references.
const longestChain = 100

// A document is an API's main file, and the files that it refers to.
type document struct {
	ctx     context.Context // the load's context: a document does not outlive it
	set     *webapi.Toolset
	root    *node
	swagger bool

	// A document has either an origin or a folder, and reads nothing outside it.
	origin *url.URL
	folder *os.Root
	files  map[string]*file
	// fatal is a temporary failure, or a limit: it ends the whole load.
	fatal error
}

type file struct {
	location string // a URL, or a path in the folder
	root     *node
	err      error
}

// openDocument reads the main file. Close must follow.
func openDocument(ctx context.Context, set *webapi.Toolset) (*document, error) {
	location := set.Spec.OpenAPI
	text, err := set.Read(ctx, location, set.Spec.BaseURL)
	if err != nil {
		return nil, err
	}
	d, main := &document{ctx: ctx, set: set}, &file{location: location}
	if err := d.parse(main, text); d.fatal != nil {
		return nil, d.fatal
	} else if err != nil {
		return nil, fmt.Errorf("%s is no OpenAPI document: %w", webapi.Shown(location), err)
	}
	d.root = main.root
	switch version := cmp.Or(d.root.get("openapi").text(), d.root.get("swagger").text()); {
	case version == "":
		return nil, fmt.Errorf("%s is no OpenAPI document: it has neither an openapi nor a swagger key. Name the JSON or YAML file itself, not a page that shows it", webapi.Shown(location))
	case version[0] != '2' && version[0] != '3':
		return nil, fmt.Errorf("%s has version %.20q: convert it to OpenAPI 3 or Swagger 2.0", webapi.Shown(location), version)
	default:
		d.swagger = version[0] == '2'
	}
	if webapi.IsURL(location) {
		d.origin, err = url.Parse(location)
	} else {
		main.location = filepath.Base(location)
		d.folder, err = os.OpenRoot(filepath.Dir(location))
	}
	d.files = map[string]*file{main.location: main}
	return d, err
}

func (d *document) close() {
	if d.folder != nil {
		d.folder.Close()
	}
}

func (d *document) parse(f *file, text []byte) error {
	raw, err := d.set.ToJSON(d.ctx, f.location, text)
	if _, inText := errors.AsType[*yamljson.Error](err); err != nil && !inText {
		d.fatal = err
	}
	f.root = &node{file: f, raw: raw, name: strings.TrimSuffix(filepath.Base(webapi.Shown(f.location)), filepath.Ext(f.location))}
	return err
}

// resolve follows references until it reaches a value that is none.
func (d *document) resolve(n *node) (*node, error) {
	return d.follow(n, func(*node) bool { return true })
}

// extend is like resolve, but keeps the members that stand beside the first reference.
func (d *document) extend(n *node) (*node, error) {
	target, err := d.resolve(n)
	if err != nil || target == n || !target.isObject() {
		return target, err
	}
	merged := &node{file: target.file, name: n.name, raw: target.raw, split: true}
	for _, m := range n.all() {
		if m.name != "$ref" {
			merged.children = append(merged.children, m)
		}
	}
	for _, m := range target.all() {
		if n.get(m.name) == nil {
			merged.children = append(merged.children, m)
		}
	}
	return merged, nil
}

// follow is like resolve, but stops at a reference that pass refuses.
func (d *document) follow(n *node, pass func(*node) bool) (_ *node, err error) {
	first := n
	for range longestChain {
		if !n.get("$ref").isString() || !pass(n) {
			return n, nil
		}
		if n, err = d.target(n); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("the reference %q leads into a loop of references", first.get("$ref").text())
}

// target returns what one reference points to.
func (d *document) target(from *node) (*node, error) {
	ref := from.get("$ref").text()
	location, pointer, _ := strings.Cut(ref, "#")
	f := from.file
	if location != "" {
		if f = d.neighbour(f, location); f.err != nil {
			return nil, fmt.Errorf("the reference %q: %w", webapi.Shown(ref), f.err)
		}
	}
	if unescaped, err := url.PathUnescape(pointer); err == nil {
		pointer = unescaped
	}
	n, steps := f.root, strings.Split(pointer, "/")
	for _, step := range steps[1:] {
		n = n.get(rawjson.PointerStep(step))
	}
	if n == nil || steps[0] != "" {
		return nil, fmt.Errorf("the reference %q points to nothing", webapi.Shown(ref))
	}
	return n, nil
}

// neighbour returns another file of the document, reading it once.
func (d *document) neighbour(from *file, ref string) *file {
	location, err := d.locate(from, ref)
	if err = cmp.Or(d.fatal, err); err != nil {
		return &file{err: err}
	}
	if f := d.files[location]; f != nil {
		return f
	}
	f := &file{location: location}
	d.files[location] = f
	var text []byte
	if d.folder != nil {
		text, f.err = d.set.ReadFile(d.folder.Stat, d.folder.Open, location)
	} else {
		text, f.err = d.set.Read(d.ctx, location, d.set.Spec.BaseURL)
	}
	if f.err == nil {
		f.err = d.parse(f, text)
	} else if errors.Is(f.err, webapi.ErrTooLarge) || d.origin != nil && mayPass(f.err) {
		d.fatal = f.err
	}
	return f
}

func mayPass(err error) bool {
	if refusal, ok := errors.AsType[*app.StatusError](err); ok {
		return refusal.StatusCode >= http.StatusInternalServerError || refusal.StatusCode == http.StatusTooManyRequests
	}
	return !errors.Is(err, webapi.ErrElsewhere) && !errors.Is(err, webapi.ErrNotText)
}

func (d *document) locate(from *file, ref string) (string, error) {
	to, err := url.Parse(ref)
	if err != nil {
		return "", errors.New("it is no valid address")
	}
	if d.origin != nil {
		base, _ := url.Parse(from.location) // it was fetched
		if to = base.ResolveReference(to); !webapi.SameOrigin(to, d.origin) {
			return "", errors.New("it is outside the document's origin, and is not read")
		}
		return to.String(), nil
	}
	location := filepath.Join(filepath.Dir(from.location), filepath.FromSlash(to.Path))
	if to.Scheme != "" || to.Host != "" || strings.HasPrefix(to.Path, "/") || !filepath.IsLocal(location) {
		return "", errors.New("it is outside the document's folder, and is not read")
	}
	return location, nil
}
