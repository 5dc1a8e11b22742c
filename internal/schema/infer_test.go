package schema_test

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
)

type Paging struct {
	Limit int `json:"limit" default:"10" minimum:"1" maximum:"50"`
	Query int `json:"query"` // hidden by the outer field
}

type search struct {
	Query string `json:"query" description:"What to find." minLength:"1"`
	*Paging
	Order   *string        `json:"order" enum:"asc, desc"`
	Kinds   []string       `json:"kinds,omitempty" enum:"a,b"`
	Since   time.Time      `json:"since,omitzero"`
	Host    netip.Addr     `json:"host,omitzero"`
	Blob    []byte         `json:"blob,omitempty"`
	ID      int64          `json:"id,string,omitempty"`
	Counts  map[string]int `json:"counts,omitempty"`
	Extra   any            `json:"extra,omitempty"`
	Ignored func()         `json:"-"`
}

type tree struct {
	Name     string  `json:"name"`
	Children []*tree `json:"children"`
	Weight   int     `json:"weight" default:"7"`
}

func TestInputSchema(t *testing.T) {
	got, err := schema.For(reflect.TypeFor[search](), schema.Input)
	want := `{"type":"object","properties":{"query":{"type":"string","description":"What to find.","minLength":1},` +
		`"limit":{"type":"integer","minimum":1,"maximum":50,"default":10},` +
		`"order":{"type":["string","null"],"enum":["asc","desc",null]},` +
		`"kinds":{"type":"array","items":{"type":"string","enum":["a","b"]}},` +
		`"since":{"type":"string","format":"date-time","description":"A time in RFC 3339 form, such as 2026-01-31T09:30:00Z."},"host":{"type":"string"},` +
		`"blob":{"type":"string","contentEncoding":"base64"},"id":{"type":"string"},` +
		`"counts":{"type":"object","additionalProperties":{"type":"integer"}},"extra":{}},` +
		`"required":["query"],"additionalProperties":false}`
	if err != nil || string(got) != want {
		t.Errorf("got  %s, %v\nwant %s", got, err, want)
	}
}

func TestOutputSchemaAcceptsWhatIsWritten(t *testing.T) {
	for _, value := range []any{search{}, search{Paging: &Paging{}, Blob: []byte{1}, ID: 1}, tree{Children: []*tree{nil, {}}}, []tree{{}}} {
		derived, err := schema.For(reflect.TypeOf(value), schema.Output)
		if err == nil {
			err = compile(t, string(derived)).Validate(rawjson.Marshal(value))
		}
		if err != nil {
			t.Errorf("%T: %v", value, err)
		}
	}
}

func TestRecursiveTypeIsCheckedAtAnyDepth(t *testing.T) {
	derived, _ := schema.For(reflect.TypeFor[tree](), schema.Input)
	err := compile(t, string(derived)).Validate(json.RawMessage(`{"name":"a","children":[{"name":1,"children":[]}]}`))
	if err == nil || !strings.Contains(err.Error(), "children[0].name: must be a string") {
		t.Errorf("got %v", err)
	}
	got, err := compile(t, string(derived)).Complete(json.RawMessage(`{"name":"a","weight":1,"children":[null,{"name":"b","children":[{"name":"c","children":[],"weight":2.0}]}]}`))
	if want := `{"name":"a","weight":1,"children":[null,{"name":"b","children":[{"name":"c","children":[],"weight":2}],"weight":7}]}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestARuleOnAListAppliesToItsItems(t *testing.T) {
	got, err := schema.For(reflect.TypeFor[struct {
		Hosts []string `json:"hosts,omitempty" pattern:"^r" maxItems:"2"`
	}](), schema.Input)
	if want := `{"hosts":{"type":"array","items":{"type":"string","pattern":"^r"},"maxItems":2}}`; err != nil || !strings.Contains(string(got), want) {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestTypesWithoutASchema(t *testing.T) {
	for want, value := range map[string]any{
		"field C: chan int has no JSON form": struct{ C chan int }{},
		"keys must be strings":               map[bool]int{},
		`the minimum tag "x"`: struct {
			N int `minimum:"x"`
		}{},
		"the maximum tag does not apply to a string": struct {
			N int `json:",string" maximum:"9"`
		}{},
		"the maxLength tag does not apply to an integer": struct {
			N []int `maxLength:"3"`
		}{},
		"the default 0: must be at least 1": struct {
			N int `minimum:"1" default:"0"`
		}{},
	} {
		if _, err := schema.For(reflect.TypeOf(value), schema.Input); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
