package inventory

import (
	"reflect"
	"strings"

	"github.com/toolfab/toolfab/internal/base/template"
)

// Templates holds the texts of an entry that have variables, by keys such as
// run[1] or env.TOKEN. Once expanded, such a text no longer shows which of its
// braces were written as placeholders.
type Templates map[string]template.Template

// Of returns the template of the text that stands at a key.
func (t Templates) Of(key, text string) template.Template {
	if parsed, ok := t[key]; ok {
		return parsed
	}
	return template.Parse(text)
}

// placed is a template that has been read, with its path.
type placed struct {
	path     string
	template template.Template
}

// giveTemplates moves the templates that were read since a struct began into its field Templates.
func (d *decoder) giveTemplates(v reflect.Value, at place, earlier int) {
	if len(d.templates) == earlier {
		return
	}
	own := Templates{}
	for _, t := range d.templates[earlier:] {
		own[strings.TrimPrefix(t.path, at.path+".")] = t.template
	}
	v.FieldByName("Templates").Set(reflect.ValueOf(own))
	d.templates = d.templates[:earlier]
}
