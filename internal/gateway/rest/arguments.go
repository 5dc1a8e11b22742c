package rest

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"unicode/utf8"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// bodyArguments reads a POST's JSON object. An empty body is no arguments.
func (d *Door) bodyArguments(r *http.Request) (json.RawMessage, *httpjson.Failure) {
	if r.URL.RawQuery != "" {
		return nil, badArguments("a POST takes its arguments as a JSON body: move them there from the URL")
	}
	body, err := mcp.ReadBody(r.Body, r.ContentLength, int(d.limits.Request))
	if _, long := errors.AsType[*mcp.TooLongError](err); long {
		return nil, d.tooLarge()
	} else if full, ok := errors.AsType[*service.Error](err); ok {
		return nil, failureOf(full)
	} else if err != nil {
		return nil, badArguments("cannot read the request: %v", err)
	}
	if body = bytes.Trim(body, " \t\r\n"); len(body) == 0 {
		return nil, nil
	}
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != httpjson.Type {
		return nil, httpjson.Fail(http.StatusUnsupportedMediaType, "unsupported_media_type", "send the header Content-Type: application/json, as curl --json does")
	}
	return d.checked(body)
}

// queryArguments gives a GET's query the types of the tool's schema.
func (d *Door) queryArguments(r *http.Request, t *service.Tool) (json.RawMessage, *httpjson.Failure) {
	if !t.ReadOnly() {
		return nil, wrongMethod(http.MethodPost, "this task is not read-only: call it with POST and a JSON body")
	}
	if len(r.URL.RawQuery) > int(d.limits.Request) {
		return nil, d.tooLarge()
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, badArguments("cannot read the query: %v", err)
	}
	schema := schema.NewOutline(t.InputSchema())
	var args rawjson.Object
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !utf8.ValidString(name) || slices.ContainsFunc(query[name], func(text string) bool { return !utf8.ValidString(text) }) {
			return nil, badArguments("argument %.100q is not UTF-8", name)
		}
		value, err := schema.Property(name).Values(query[name])
		if err != nil {
			return nil, badArguments("argument %.100q: %v", name, err)
		}
		args = append(args, rawjson.Member{Name: name, Value: value})
	}
	return d.checked(args.JSON())
}

func (d *Door) checked(args json.RawMessage) (json.RawMessage, *httpjson.Failure) {
	err := rawjson.Check(args, d.limits.Depth)
	if _, deep := errors.AsType[*rawjson.DepthError](err); deep {
		return nil, badArguments("the arguments are nested more than %d deep (limits.depth)", d.limits.Depth)
	} else if err != nil {
		return nil, badArguments("the arguments are not valid JSON: %.300s", err)
	}
	if !rawjson.IsObject(args) {
		return nil, badArguments(`the arguments must be a JSON object, such as {"name": "value"}`)
	}
	return args, nil
}

func (d *Door) tooLarge() *httpjson.Failure {
	return httpjson.Fail(http.StatusRequestEntityTooLarge, "too_large", "the request is larger than %d bytes (limits.request)", d.limits.Request)
}
