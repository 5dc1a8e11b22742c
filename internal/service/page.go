package service

import (
	"encoding/json"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// Under the MCP Apps extension, a tool's _meta names a page that hosts show with
// its result, and says whether the model or such a page may call the tool.

// PageScheme starts the URI of a page.
const PageScheme = "ui://"

// MapPages replaces each page's URI in the _meta of a definition or a result.
// It returns the object itself if no URI changes.
func MapPages(o rawjson.Object, replace func(uri string) string) rawjson.Object {
	changed := false
	visit := func(in rawjson.Object, key string) rawjson.Object {
		if uri := in.Text(key); uri != "" {
			if other := replace(uri); other != uri {
				changed = true
				return in.With(key, rawjson.Quote(other))
			}
		}
		return in
	}
	meta := o.Object("_meta")
	if ui := visit(meta.Object("ui"), "resourceUri"); changed {
		meta = meta.With("ui", ui.JSON())
	}
	meta = visit(visit(meta, "ui/resourceUri"), "openai/outputTemplate") // older hosts read these
	if !changed {
		return o
	}
	return o.With("_meta", meta.JSON())
}

// InApp reports whether the tool has a page, or says who may call it.
func (t *Tool) InApp() bool {
	found := t.Def.Object("_meta").Get("ui") != nil
	MapPages(t.Def, func(uri string) string {
		found = true
		return uri
	})
	return found
}

// ForModel reports whether a model may be shown the tool, and call it.
func (t *Tool) ForModel() bool { return t.visibleTo("model") }

// ForPage reports whether a page of its own server may call the tool.
func (t *Tool) ForPage() bool { return t.visibleTo("app") }

func (t *Tool) visibleTo(who string) bool {
	stated := t.Def.Object("_meta").Object("ui").Get("visibility")
	var all []string
	return rawjson.IsNull(stated) || json.Unmarshal(stated, &all) != nil || slices.Contains(all, who)
}
