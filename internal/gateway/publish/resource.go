package publish

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/service"
)

// A URI can name its service in two ways. The second keeps the scheme, which
// hosts act on, and a browser can still open it.
const (
	qualified = "toolfab://" // toolfab://<service>/<uri>
	marker    = "toolfab~"   // <uri>#toolfab~<service>[~<signature>]
	// afterFragment takes the place of a second #. Browsers ignore what follows it.
	afterFragment = ":~:"
)

func qualify(svc, uri string) string { return qualified + svc + "/" + uri }

func mark(svc, uri, signature string) string {
	separator := "#"
	if strings.Contains(uri, "#") {
		separator = afterFragment
	}
	uri += separator + marker + strings.ReplaceAll(url.QueryEscape(svc), "~", "%7E")
	if signature != "" {
		uri += "~" + signature
	}
	return uri
}

// unmark undoes mark. It returns no service for a URI that has no mark.
func unmark(name string) (svc, uri, signature string) {
	at := max(strings.LastIndex(name, "#"+marker), strings.LastIndex(name, afterFragment+marker))
	if at < 0 {
		return "", name, ""
	}
	_, fields, _ := strings.Cut(name[at:], marker)
	svc, signature, _ = strings.Cut(fields, "~")
	svc, _ = url.QueryUnescape(svc)
	return svc, name[:at], signature
}

// addressed is the resource of a URI that names one of the index's services, or nil.
func (x *index) addressed(name string) *Entry {
	if svc, uri, _ := unmark(name); x.scope.Merges() && x.catalogs[svc] != nil {
		return &Entry{Name: name, Service: svc, OwnName: uri}
	}
	if rest, ok := strings.CutPrefix(name, qualified); ok {
		if svc, uri, ok := strings.Cut(rest, "/"); ok && x.catalogs[svc] != nil {
			return &Entry{Name: name, Service: svc, OwnName: uri}
		}
	}
	return nil
}

// unlisted finds the service of a URI that is in no list, or returns nil.
func (x *index) unlisted(name string) *Entry {
	if page := x.apps.pages[name]; page != nil {
		return page
	}
	if e := x.addressed(name); e != nil {
		return e
	}
	if svc := x.owner(name); svc != "" {
		return &Entry{Name: name, Service: svc, OwnName: name}
	}
	return nil
}

// owner picks the service whose template shares the longest fixed start with a
// URI, or else the only one that has resources of its host, or of its scheme.
func (x *index) owner(uri string) (svc string) {
	longest := 0
	for _, e := range x.entries[Templates] {
		if start, _, _ := strings.Cut(e.Name, "{"); len(start) > longest && strings.HasPrefix(uri, start) {
			svc, longest = e.Service, len(start)
		}
	}
	if svc != "" {
		return svc
	}
	if len(x.services) == 1 && x.catalogs[x.services[0]].State == service.Ready {
		return x.services[0]
	}
	scheme, rest, _ := strings.Cut(uri, ":")
	if rest, ok := strings.CutPrefix(rest, "//"); ok {
		host, _, _ := strings.Cut(rest, "/")
		if svc = x.onlyOwner(scheme + "://" + host + "/"); svc != "" {
			return svc
		}
	}
	return x.onlyOwner(scheme + ":")
}

// onlyOwner is the service whose URIs start with a prefix, unless several have such.
func (x *index) onlyOwner(prefix string) (svc string) {
	for _, e := range slices.AppendSeq(slices.Concat(x.entries[Resources], x.entries[Templates]), maps.Values(x.apps.pages)) {
		if strings.HasPrefix(e.OwnName, prefix) {
			if svc != "" && svc != e.Service {
				return ""
			}
			svc = e.Service
		}
	}
	return svc
}

// admit returns a resource that a toolset holds only for the sake of a tool or
// a prompt that leads to it. It returns nil if the toolset excludes it.
func (x *index) admit(e, via *Entry) *Entry {
	if x.toolset.Excludes(x.catalogs[e.Service], e.Service, e.OwnName) {
		return nil
	}
	return &Entry{Name: e.Name, Service: e.Service, OwnName: e.OwnName, via: via}
}
