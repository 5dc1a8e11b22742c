package tool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"strings"

	"github.com/yosida95/uritemplate/v3"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A Resource is data that an MCP client reads by its URI. An [App] lists its
// resources in ListResources.
type Resource struct {
	// URI has a scheme, as docs://index does. With variables, as in
	// docs://pages/{name}, it is a template (RFC 6570) for many resources.
	URI string
	// Name is the URI if it is empty.
	Name, Title, Description, MIMEType string
	// Read returns [Text], or Content with Data; a MIMEType there replaces the
	// one above. An error that is [fs.ErrNotExist] means no such resource.
	//
	// The variables are percent-decoded and come from the client: one may hold
	// a slash or "..", so open files through an [os.Root].
	Read func(ctx context.Context, vars map[string]string) (Content, error)
	// Complete, if set, suggests values for the variables.
	Complete Completer
	// Subscribe, if set, lets clients follow the resource. It returns at once,
	// having arranged to call changed at each change until the context ends.
	// Changed never blocks. An error refuses the client.
	Subscribe func(ctx context.Context, vars map[string]string, changed func()) error
}

// maxURI bounds the work of matching a URI against templates.
const maxURI = 8 << 10

type resource struct {
	Resource
	template *uritemplate.Template
}

func openResource(r Resource) (*resource, error) {
	template, err := uritemplate.New(r.URI)
	if err != nil {
		return nil, fmt.Errorf("resource %q: the URI is malformed: %w", r.URI, err)
	}
	scheme, _, found := strings.Cut(r.URI, ":")
	if u, err := url.Parse(scheme + ":"); !found || err != nil || u.Scheme == "" {
		return nil, fmt.Errorf("resource %q: the URI needs a scheme, as in docs://index", r.URI)
	}
	if r.Read == nil {
		return nil, fmt.Errorf("resource %s has no Read function", r.URI)
	}
	return &resource{r, template}, nil
}

func (r *resource) isTemplate() bool { return len(r.template.Varnames()) > 0 }

func (r *resource) item() service.Item {
	key := "uri"
	if r.isTemplate() {
		key = "uriTemplate"
	}
	var def rawjson.Object
	for _, m := range [][2]string{{key, r.URI}, {"name", cmp.Or(r.Name, r.URI)}, {"title", r.Title}, {"description", r.Description}, {"mimeType", r.MIMEType}} {
		if m[1] != "" {
			def = def.With(m[0], rawjson.Quote(m[1]))
		}
	}
	return service.Item{Name: r.URI, Def: def.JSON()}
}

// match returns the variables of a URI that fills in the template, or nil.
func (r *resource) match(uri string) map[string]string {
	if len(uri) > maxURI {
		return nil
	}
	values := r.template.Match(uri)
	if values == nil {
		return nil
	}
	vars := make(map[string]string, len(values))
	for name, value := range values {
		vars[name] = strings.Join(value.V, ",")
	}
	return vars
}

func (r *resource) handle(ctx context.Context, req *service.Request, vars map[string]string) (reply *service.Reply, err error) {
	switch req.Method {
	case service.Complete:
		return r.Complete.handle(ctx, req, r.template.Varnames())
	case service.Subscribe:
		err = r.follow(ctx, req, vars)
	default:
		reply, err = r.read(ctx, req.Name, vars)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, noResource(req.Name)
	}
	return reply, err
}

func noResource(uri string) error {
	err := service.Unknown("resource", uri, nil)
	err.Data = rawjson.Object{{Name: "uri", Value: rawjson.Quote(uri)}}.JSON()
	return err
}

func (r *resource) read(ctx context.Context, uri string, vars map[string]string) (*service.Reply, error) {
	content, err := r.Read(ctx, vars)
	if err != nil {
		return nil, err
	}
	contents := rawjson.Object{{Name: "uri", Value: rawjson.Quote(uri)}}
	if kind := cmp.Or(content.MIMEType, r.MIMEType); kind != "" {
		contents = contents.With("mimeType", rawjson.Quote(kind))
	}
	if content.Data != nil {
		contents = contents.With("blob", rawjson.Marshal(content.Data))
	} else {
		contents = contents.With("text", rawjson.Quote(content.Text))
	}
	return &service.Reply{Result: rawjson.Object{{Name: "contents", Value: rawjson.Array(contents.JSON())}}}, nil
}

// follow sends updates until the context ends. Changes that a slow client has
// yet to hear of are merged, so that it holds up nobody else.
func (r *resource) follow(ctx context.Context, req *service.Request, vars map[string]string) error {
	if r.Subscribe == nil {
		return service.Errorf(service.CodeInvalidParams, "resource %q does not announce changes", req.Name)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var signal service.Signal
	changes, stop := service.Changes(signal.Watch)
	defer stop()
	if err := r.Subscribe(ctx, vars, signal.Fire); err != nil {
		return err
	}
	req.Notify(service.Notice{Method: service.Subscribed})
	for {
		select {
		case <-changes:
			req.Notify(service.Notice{Method: service.ResourceUpdated, Params: rawjson.Object{{Name: "uri", Value: rawjson.Quote(req.Name)}}})
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
