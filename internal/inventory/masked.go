package inventory

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/secret"
)

// Masked renders the settings in force as JSON under the file's keys. It hides
// secret fields, values that came from variables, credentials in URLs, and the
// values of arguments such as --api-key.
func (inv *Inventory) Masked() json.RawMessage {
	return inv.render(reflect.ValueOf(inv).Elem(), "", false)
}

func (inv *Inventory) render(v reflect.Value, path string, secret bool) json.RawMessage {
	object := rawjson.Object{}
	switch v.Kind() {
	case reflect.Pointer:
		return inv.render(v.Elem(), path, secret)
	case reflect.Struct:
		for _, f := range fieldsOf(v.Type()) {
			if value := v.FieldByIndex(f.index); !value.IsZero() {
				object = append(object, rawjson.Member{Name: f.key, Value: inv.render(value, join(path, f.key), secret || f.has("secret"))})
			}
		}
	case reflect.Map:
		for key, value := range v.Seq2() {
			object = append(object, rawjson.Member{Name: key.String(), Value: inv.render(value, join(path, key.String()), secret)})
		}
		slices.SortFunc(object, func(a, b rawjson.Member) int { return strings.Compare(a.Name, b.Name) })
	default:
		if v.Kind() == reflect.Slice && !isRaw(v.Type()) {
			return inv.renderList(v, path, secret)
		}
		return renderScalar(v, secret || inv.expanded[path])
	}
	return object.JSON()
}

func (inv *Inventory) renderList(v reflect.Value, path string, isSecret bool) json.RawMessage {
	items := make([]json.RawMessage, v.Len())
	for i := range items {
		hidden := isSecret || i > 0 && v.Index(i).Kind() == reflect.String && secret.IsSecretFlag(v.Index(i-1).String())
		items[i] = inv.render(v.Index(i), fmt.Sprintf("%s[%d]", path, i), hidden)
	}
	return rawjson.Array(items...)
}

func renderScalar(v reflect.Value, isSecret bool) json.RawMessage {
	switch {
	case isSecret:
		return rawjson.Quote(secret.Hidden)
	case isDuration(v.Type()):
		return rawjson.Quote(time.Duration(v.Int()).String())
	case v.Kind() == reflect.String:
		return rawjson.Quote(secret.Text(v.String()))
	}
	return rawjson.Marshal(v.Interface())
}
