package condition

import (
	"reflect"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// fewMembers is how many members are quicker to scan than to put in a map.
const fewMembers = 16

// An object is a JSON object as a CEL map. Most conditions only look up a key or
// two, so the real map is made when something else is asked of it.
type object struct {
	members rawjson.Object
	mapped  traits.Mapper
}

func (o *object) whole() traits.Mapper {
	if o.mapped == nil {
		values := make(map[string]any, len(o.members))
		for _, m := range o.members {
			values[m.Name] = m.Value
		}
		o.mapped = types.NewStringInterfaceMap(jsonValues{}, values)
	}
	return o.mapped
}

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	name, isText := key.(types.String)
	if !isText || len(o.members) > fewMembers {
		return o.whole().Find(key)
	}
	value := o.members.Get(string(name))
	if value == nil {
		return nil, false
	}
	return jsonValue(value), true
}

func (o *object) Type() ref.Type                              { return types.MapType }
func (o *object) Size() ref.Val                               { return types.Int(len(o.members)) }
func (o *object) IsZeroValue() bool                           { return len(o.members) == 0 }
func (o *object) Contains(key ref.Val) ref.Val                { return o.whole().Contains(key) }
func (o *object) Get(key ref.Val) ref.Val                     { return o.whole().Get(key) }
func (o *object) Iterator() traits.Iterator                   { return o.whole().Iterator() }
func (o *object) Equal(other ref.Val) ref.Val                 { return o.whole().Equal(other) }
func (o *object) Value() any                                  { return o.whole().Value() }
func (o *object) ConvertToType(t ref.Type) ref.Val            { return o.whole().ConvertToType(t) }
func (o *object) ConvertToNative(t reflect.Type) (any, error) { return o.whole().ConvertToNative(t) }
