package publish

import (
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/service"
)

// qualified starts a URI that names its service, as toolfab://<service>/<uri>.
const qualified = "toolfab://"

func qualify(svc, uri string) string { return qualified + svc + "/" + uri }

// resolve finds the entry for a name. A resource need not be listed: a template
// may describe it, or a tool may have linked to it.
func (x *index) resolve(kind Kind, name string) *Entry {
	if e := x.byName[kind][name]; e != nil || kind <= Prompts {
		return e
	}
	if rest, ok := strings.CutPrefix(name, qualified); ok {
		if svc, uri, ok := strings.Cut(rest, "/"); ok && x.catalogs[svc] != nil {
			return &Entry{Name: name, Service: svc, Task: uri}
		}
	}
	if svc := x.owner(name); svc != "" {
		return &Entry{Name: name, Service: svc, Task: name}
	}
	return nil
}

// owner picks the service whose template shares the longest fixed start with a
// URI, or else the only one that has resources of its scheme.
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
	scheme, _, _ := strings.Cut(uri, ":")
	for _, e := range slices.Concat(x.entries[Resources], x.entries[Templates]) {
		if strings.HasPrefix(e.Task, scheme+":") {
			if svc != "" && svc != e.Service {
				return ""
			}
			svc = e.Service
		}
	}
	return svc
}

func (x *index) starting() bool {
	return slices.ContainsFunc(x.services, func(name string) bool { return x.catalogs[name].State == service.Starting })
}

// mayOwn reports whether a name would be a service's, were that service up.
func (x *index) mayOwn(svc, name string) bool {
	return len(x.services) == 1 || strings.HasPrefix(name, "service_"+svc+"__task_") || strings.HasPrefix(name, svc+"_")
}
