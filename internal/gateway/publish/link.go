package publish

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A link in a result must lead back to the service that gave it. One that would
// not gets a mark, so nothing is stored and any gateway can follow it. Where a
// toolset lacks the resource, the mark is signed, as proof that a tool gave it.

const linkType = "resource_link"

// A linker rewrites the links that one user is given in one scope.
type linker struct {
	index *index
	user  string
	key   func() []byte // nil if it cannot be had
}

func (p *Publisher) linker(ctx context.Context, x *index, user string) linker {
	return linker{x, user, sync.OnceValue(func() []byte {
		key, err := p.config.Key(ctx)
		if err != nil {
			p.config.Log.Warn("a link in a result cannot be signed or checked", "error", err)
			return nil
		}
		return key
	})}
}

// TaskLinks makes the links in a task's result readable in a scope. owner names
// the task's tool, and is called only if there are links.
func (p *Publisher) TaskLinks(ctx context.Context, scope Scope, c service.Caller, result rawjson.Object, owner func() (svc, tool string)) rawjson.Object {
	if !scope.Merges() || !mayLink(result) {
		return result
	}
	svc, tool := owner()
	if svc == "" {
		return result
	}
	from := &Entry{Service: svc, OwnName: tool, Tool: &service.Tool{Name: tool}} // no worker need have it now
	return p.linker(ctx, p.View(scope, c).index, c.User).result(from, result)
}

// mayLink spares most results from being parsed.
func mayLink(result rawjson.Object) bool {
	return bytes.Contains(result.Get("content"), []byte(linkType)) || bytes.Contains(result.Get("messages"), []byte(linkType)) ||
		bytes.Contains(result.Get("_meta"), []byte("ui:"))
}

// result rewrites a tool's or a prompt's result.
func (l linker) result(from *Entry, result rawjson.Object) rawjson.Object {
	// A server chooses how many links there are, and finding an owner walks the lists.
	const mostLookups = 100
	lookups := 0
	published := func(uri string) string {
		lookups++
		return l.published(from, uri, lookups <= mostLookups)
	}
	block := func(b rawjson.Object) rawjson.Object {
		if uri := b.Text("uri"); uri != "" && b.Text("type") == linkType {
			return withURI(b, published(uri))
		}
		return b
	}
	result = mapObjects(service.MapPages(result, published), "content", block)
	return mapObjects(result, "messages", func(m rawjson.Object) rawjson.Object { return repairMember(m, "content", block) })
}

// published is the URI under which the caller can read one of the service's.
func (l linker) published(from *Entry, uri string, lookUp bool) string {
	x, svc := l.index, from.Service
	if catalog := x.catalogs[svc]; isWeb(uri) && (catalog == nil || !catalog.Reads) {
		return uri // only the client can fetch it
	}
	if lookUp || x.byName[Resources][uri] != nil || len(x.services) == 1 {
		if e := x.resolve(Resources, uri); e != nil && e.Service == svc && e.OwnName == uri {
			return uri
		}
	}
	if name := mark(svc, uri, ""); x.toolset == nil || x.resolve(Resources, name) != nil {
		return name
	}
	return mark(svc, uri, l.signer(resource{svc, uri})(from))
}

func isWeb(uri string) bool {
	scheme, _, _ := strings.Cut(uri, ":")
	return strings.EqualFold(scheme, "https") || strings.EqualFold(scheme, "http")
}

// signer returns what signs a link for the tool or prompt that gives it. With no
// key, each signature is "", which opens nothing.
func (l linker) signer(to resource) func(from *Entry) string {
	key := l.key()
	link := service.Digest([]string{linkType, string(l.index.scope), l.user, to.service, to.uri})
	return func(from *Entry) string {
		if key == nil {
			return ""
		}
		mac := hmac.New(sha256.New, key)
		mac.Write(slices.Concat(link, []byte(from.kind().Noun()+" "+from.OwnName)))
		return hex.EncodeToString(mac.Sum(nil)[:16])
	}
}

// signedLink returns the resource of a link that was given to this user in this
// toolset, by a tool or a prompt that they still see there. Otherwise it is nil.
func (r Route) signedLink(ctx context.Context, user string) *Entry {
	x := r.view.index
	if r.kind != Resources || x.toolset == nil {
		return nil
	}
	svc, uri, signature := unmark(r.name)
	if signature == "" || x.catalogs[svc] == nil {
		return nil
	}
	sign := r.publisher.linker(ctx, x, user).signer(resource{svc, uri})
	for _, from := range slices.Concat(r.view.Entries(Tools), r.view.Entries(Prompts)) {
		if from.Service == svc && hmac.Equal([]byte(sign(from)), []byte(signature)) {
			return x.admit(&Entry{Name: r.name, Service: svc, OwnName: uri}, from)
		}
	}
	return nil
}

// withLinks makes the URIs in a reply those of the route's scope.
func (r Route) withLinks(ctx context.Context, req *service.Request, reply *service.Reply) *service.Reply {
	e, linked := r.Entry, reply.Result
	switch {
	case req.Method == service.ReadResource && r.name != e.OwnName:
		linked = mapObjects(linked, "contents", func(content rawjson.Object) rawjson.Object {
			if content.Text("uri") != e.OwnName {
				return content
			}
			return withURI(content, r.name)
		})
	case r.kind <= Prompts && r.view.index.scope.Merges() && mayLink(linked):
		linked = r.publisher.linker(ctx, r.view.index, req.Caller.User).result(e, linked)
	default:
		return reply
	}
	reply = new(*reply)
	reply.Result = linked
	return reply
}

func withURI(o rawjson.Object, uri string) rawjson.Object {
	if o.Text("uri") == uri {
		return o
	}
	return o.With("uri", rawjson.Quote(uri))
}

// mapObjects changes the objects in an array member, and leaves the rest byte for byte.
func mapObjects(o rawjson.Object, name string, change func(rawjson.Object) rawjson.Object) rawjson.Object {
	var elements []json.RawMessage
	if list := o.Get(name); list != nil {
		elements, _ = rawjson.Elements(list)
	}
	changed := false
	for i, raw := range elements {
		before, _ := rawjson.Parse(raw)
		if after := change(before); !after.Equal(before) {
			elements[i], changed = after.JSON(), true
		}
	}
	if !changed {
		return o
	}
	return o.With(name, rawjson.Array(elements...))
}
