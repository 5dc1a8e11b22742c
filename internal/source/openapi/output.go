package openapi

import (
	"cmp"
	"encoding/json"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	jsonschema "github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/webapi"
)

// successes lists an operation's 2xx responses. It skips those that are broken.
func (l *loader) successes(op operation) (all []*node) {
	for _, entry := range op.get("responses").all() {
		if strings.HasPrefix(entry.name, "2") {
			if response, err := l.resolve(entry); err == nil {
				all = append(all, response)
			}
		}
	}
	return all
}

// outputSchema describes the first JSON response that is an object or an array.
func (l *loader) outputSchema(op operation) json.RawMessage {
	for _, response := range l.successes(op) {
		described := response.get("schema")
		for _, media := range response.get("content").all() {
			if webapi.IsJSON(webapi.MediaType(media.name)) {
				media, _ = l.resolve(media) // the tool works without it
				described = cmp.Or(described, media.get("schema"))
			}
		}
		s, err := l.outputs.whole(described)
		for _, kind := range []string{"object", "array"} {
			if err == nil && is(s.Object, kind) {
				s.Object = makeRoom(s.With("type", rawjson.Quote(kind)).Without("anyOf", "allOf"))
				finished, _ := l.outputs.finish(s) // the tool works without it
				return finished
			}
		}
	}
	return nil
}

// An output keeps results within a published schema. Clients check them, and
// would report a completed write as failed if the API strays from its document.
type output struct {
	array  bool
	schema func() (*jsonschema.Schema, error)
}

func newOutput(raw json.RawMessage) *output {
	if raw == nil {
		return nil
	}
	keywords, _ := rawjson.Parse(raw)
	return &output{is(keywords, "array"), sync.OnceValues(func() (*jsonschema.Schema, error) { return jsonschema.Compile(raw) })}
}

// unexpected is the property that holds a whole response that does not match.
const unexpected = "unexpected_response"

// makeRoom widens a schema where it would refuse that property.
func makeRoom(s rawjson.Object) rawjson.Object {
	items := s.Object("items")
	switch plain := is(items, "object") && len(items.Without("type", "title", "description", "properties")) == 0; {
	case is(s, "array") && !plain:
		return s.Without("prefixItems").With("items", rawjson.Object{{Name: "anyOf", Value: rawjson.Array(items.JSON(), json.RawMessage(`{"type":"object"}`))}}.JSON())
	case is(s, "object") && s.Get("additionalProperties") != nil:
		return s.With("properties", s.Object("properties").With(unexpected, json.RawMessage("{}")).JSON())
	}
	return s
}

// fit wraps a result that does not match, so that it is neither refused nor lost.
func (o *output) fit(reply *service.Reply) *service.Reply {
	if o == nil {
		return reply
	}
	value := reply.Result.Get("structuredContent")
	if s, err := o.schema(); err != nil || !rawjson.IsNull(value) && s.Validate(value) == nil {
		return reply
	}
	value = (rawjson.Object{{Name: unexpected, Value: reply.Value()}}).JSON()
	if o.array {
		value = rawjson.Array(value)
	}
	reply.Result = reply.Result.With("structuredContent", value)
	return reply
}
