package publish

import (
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/service"
)

// apps is what an index knows of MCP Apps. A server need not list a tool's page,
// and the page calls tools by the names that their server gave them.
type apps struct {
	// pages are by published URI, and tools are those that show each.
	pages map[string]*Entry
	tools map[resource][]*Entry
	// byOwnName has the tools that pages may call, from every service with an
	// app in the scope. It includes those that a toolset leaves out, so that a
	// page's call never falls through to another service's tool.
	byOwnName map[string][]*Entry
	// byService has the tools in the scope that are part of an app.
	byService map[string][]*Entry
}

// A resource is a URI as its service knows it.
type resource struct{ service, uri string }

// noteOwnNames must see the tools before a toolset narrows them.
func (x *index) noteOwnNames() {
	x.apps.byService = map[string][]*Entry{}
	for _, e := range x.entries[Tools] {
		if e.Tool.InApp() && x.holds(Tools, e) {
			x.apps.byService[e.Service] = append(x.apps.byService[e.Service], e)
		}
	}
	x.apps.byOwnName = map[string][]*Entry{}
	for _, e := range x.entries[Tools] {
		if x.apps.byService[e.Service] != nil && e.Tool.ForPage() {
			x.apps.byOwnName[e.OwnName] = append(x.apps.byOwnName[e.OwnName], e)
		}
	}
}

// calledByPage returns the one tool that a page can mean by a name, or nil.
func (x *index) calledByPage(name string) *Entry {
	if tools := x.apps.byOwnName[name]; len(tools) == 1 && tools[0].bit != 0 {
		return tools[0]
	}
	return nil
}

// calledByPage is for a name that several services have. It passes over those
// of whose app the caller sees nothing, as the page cannot be theirs.
func (v *View) calledByPage(name string) (meant *Entry) {
	for _, e := range v.index.apps.byOwnName[name] {
		if !slices.ContainsFunc(v.index.apps.byService[e.Service], v.shows) {
			continue
		}
		if meant != nil || e.bit == 0 {
			return nil
		}
		meant = e
	}
	return meant
}

// notePages gives each tool's page a URI that leads to the tool's own service.
func (x *index) notePages() {
	x.apps.pages, x.apps.tools = map[string]*Entry{}, map[resource][]*Entry{}
	for _, tool := range x.entries[Tools] {
		tool.def = service.MapPages(tool.def, func(uri string) string {
			key := resource{tool.Service, uri}
			x.apps.tools[key] = append(x.apps.tools[key], tool)
			page := &Entry{Name: uri, Service: tool.Service, OwnName: uri}
			for _, holder := range []*Entry{x.byName[Resources][uri], x.apps.pages[uri], x.addressed(uri)} {
				if holder != nil && holder.Service != page.Service {
					page.Name = mark(page.Service, uri, "")
				}
			}
			x.apps.pages[page.Name] = page
			return page.Name
		})
	}
}

// secondName is the name of a resource or a template whose URI another service
// has. Hosts take only a ui:// URI for a page.
func secondName(kind Kind, e *Entry) string {
	if kind == Resources && strings.HasPrefix(e.OwnName, service.PageScheme) {
		return mark(e.Service, e.OwnName, "")
	}
	return qualify(e.Service, e.OwnName)
}

// sharedName is the error for a page's call that could mean several tools. It is
// nil unless the caller sees more than one of them.
func (v *View) sharedName(name string) error {
	var seen []string
	for _, e := range v.index.apps.byOwnName[name] {
		if v.shows(e) {
			seen = append(seen, e.Service)
		}
	}
	if len(seen) < 2 {
		return nil
	}
	return service.Errorf(service.CodeInvalidParams, "unknown tool %q: the services %s each have one, so use its listed name, or connect an app's host to /mcp/<service>", name, strings.Join(seen, ", "))
}
