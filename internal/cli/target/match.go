package target

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// Matching asks the gateways among the running servers for the tools or prompts
// that match a glob. They know names that their lists do not show, and in search
// mode tools too. If some server could not be asked, all is false.
func (t *Target) Matching(ctx context.Context, method service.Method, globs []string) (items []service.Item, all bool, err error) {
	list := mcp.ListTools
	if method == service.GetPrompt {
		list = mcp.ListPrompts
	}
	all = true
	for _, s := range t.servers {
		if s.client == nil {
			continue
		}
		var found []service.Item
		err := s.do(ctx, func(ctx context.Context, _ *clock) (err error) {
			found, err = s.client.Matching(ctx, list, t.globsFor(s, method, globs))
			return err
		})
		if errors.Is(err, mcp.ErrCannotMatch) {
			all = false
		} else if err != nil {
			return nil, false, t.blame(s, err)
		}
		for _, item := range found {
			def, _ := rawjson.Parse(item.Def) // the client has read it before
			name := t.prefix(s, method, item.Name)
			items = append(items, service.Item{Name: name, Def: def.With("name", rawjson.Quote(name)).JSON()})
		}
	}
	return items, all, nil
}

// globsFor adds each glob that starts with a server's prefix, without that.
func (t *Target) globsFor(s *server, method service.Method, globs []string) []string {
	own := slices.Clone(globs)
	for _, glob := range globs {
		if rest, fits := t.unprefix(s, method, glob); fits && rest != glob {
			own = append(own, rest)
		}
	}
	return own
}

// Matches reports whether a glob matches a name, or the part of it that is left
// without its server's prefix or a gateway's service_<service>__task_.
func (t *Target) Matches(globs []string, method service.Method, name string) bool {
	forms := []string{name}
	if _, task, ok := strings.Cut(name, "__task_"); ok {
		forms = append(forms, task)
	}
	for _, s := range t.servers {
		if own, fits := t.unprefix(s, method, name); fits {
			forms = append(forms, own)
		}
	}
	return slices.ContainsFunc(forms, func(form string) bool { return names.MatchAny(globs, form) })
}
