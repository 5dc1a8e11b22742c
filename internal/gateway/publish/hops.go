package publish

import (
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/service"
)

// Hops lists those of the services in a scope that a caller may know of.
func (p *Publisher) Hops(scope Scope, c service.Caller) []service.Hop {
	v, hops := p.View(scope, c), []service.Hop{}
	for _, name := range v.index.services {
		catalog := v.index.catalogs[name]
		if len(catalog.Hops) == 0 || !v.hasService(name) && (len(catalog.Tools) > 0 || !p.Sees(c, name)) {
			continue
		}
		for _, hop := range catalog.Hops {
			if !p.config.Verbatim {
				hop.Path = strings.TrimSuffix(name+" -> "+hop.Path, " -> ")
			}
			hops = append(hops, hop)
		}
	}
	return hops
}

func (v *View) hasService(name string) bool {
	return slices.ContainsFunc(v.index.entries[:], func(entries []*Entry) bool {
		return slices.ContainsFunc(entries, func(e *Entry) bool { return e.Service == name && v.shows(e) })
	})
}
