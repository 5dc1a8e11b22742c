package webapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/credential"
)

// MediaType is a Content-Type in lower case, less its parameters.
func MediaType(contentType string) string {
	mediaType, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(mediaType))
}

// IsJSON reports whether a media type is a single JSON value.
func IsJSON(mediaType string) bool {
	return strings.HasSuffix(mediaType, "/json") || strings.HasSuffix(mediaType, "+json") || strings.Contains(mediaType, "-json-")
}

// Reply turns a successful response from an address into a result.
func Reply(resp *app.Response, address string, maxDepth int) *service.Reply {
	if len(resp.Body) == 0 {
		text := fmt.Sprintf("%d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
		if location := resp.Header.Get("Location"); location != "" {
			text += "\nLocation: " + location
		}
		return service.Text(text)
	}
	contentType := resp.Header.Get("Content-Type")
	if contentType == "" || IsJSON(MediaType(contentType)) {
		if value, ok := rawjson.Compact(bytes.TrimPrefix(resp.Body, []byte("\uFEFF")), maxDepth); ok {
			return service.Structured(value)
		}
	}
	if contentType == "" {
		contentType = http.DetectContentType(resp.Body)
	}
	mediaType := MediaType(contentType)
	kind, _, _ := strings.Cut(mediaType, "/")
	if (kind == "image" || kind == "audio") && !strings.HasSuffix(mediaType, "+xml") { // models take SVG only as text
		return block(rawjson.Object{member("type", kind), member("data", resp.Body), member("mimeType", mediaType)})
	}
	if text, ok := asText(resp.Body, contentType); ok {
		return service.Text(text)
	}
	resource := rawjson.Object{member("uri", address), member("mimeType", mediaType), member("blob", resp.Body)}
	return block(rawjson.Object{member("type", "resource"), {Name: "resource", Value: resource.JSON()}})
}

func member[T string | []byte](name string, value T) rawjson.Member {
	return rawjson.Member{Name: name, Value: rawjson.Marshal(value)}
}

func block(content rawjson.Object) *service.Reply {
	return &service.Reply{Result: rawjson.Object{{Name: "content", Value: rawjson.Array(content.JSON())}}}
}

// IsText reports whether a media type is known to be text.
func IsText(mediaType string) bool {
	for _, ending := range []string{"xml", "json", "jsonl", "json-seq", "yaml", "toml", "javascript", "graphql", "sql", "csv", "urlencoded", "jwt", ".diff", ".patch"} {
		if strings.HasSuffix(mediaType, ending) {
			return true
		}
	}
	return strings.HasPrefix(mediaType, "text/")
}

// asText decodes a body that is declared as text, unless that would lose bytes.
func asText(body []byte, contentType string) (string, bool) {
	_, parameters, _ := mime.ParseMediaType(contentType)
	charset := strings.ToLower(parameters["charset"])
	switch {
	case charset == "" && !IsText(MediaType(contentType)):
		return "", false
	case strings.HasPrefix(charset, "utf-16"):
		text, err := textfile.Decode(body)
		return string(text), err == nil
	case utf8.Valid(body):
		return string(body), true
	case charset == "iso-8859-1" || charset == "latin1" || charset == "windows-1252":
		text, err := charmap.Windows1252.NewDecoder().Bytes(body)
		return string(text), err == nil
	}
	return "", false
}

// Failure turns the error of a request into a tool error, unless it may have run.
func Failure(ctx context.Context, err error) (*service.Reply, error) {
	if tokenRefused(ctx, err) {
		return nil, credential.ErrTokenRefused
	}
	if _, missing := errors.AsType[*app.MissingCredentialError](err); missing {
		return service.Refuse(service.Forbidden, "%v", err), nil
	}
	if errors.Is(err, app.ErrOutcomeUnknown) {
		return nil, service.Errorf(service.CodeOutcomeUnknown, "%v", err)
	}
	if errors.Is(err, app.ErrTooLarge) {
		reply := service.Failure("%v (limits.result)", err)
		reply.Limit = "limits.result"
		return reply, nil
	}
	// Errors list the fields at fault, so more is shown than a log would want.
	const longest = 1 << 20
	refusal, ok := errors.AsType[*app.StatusError](err)
	if !ok || len(refusal.Body) > longest {
		return service.Failure("%v", err), nil
	}
	status := *refusal
	status.Body = ""
	reply := service.Failure("%s", strings.TrimSpace(status.Error()+"\n"+strings.ToValidUTF8(strings.TrimSpace(refusal.Body), "")))
	reply.Quotes = true
	return reply, nil
}

type requestCount struct{}

// countingRequests marks the context of a call that carries a user's OAuth token.
func countingRequests(ctx context.Context) context.Context {
	count := new(atomic.Int32)
	return httptrace.WithClientTrace(context.WithValue(ctx, requestCount{}, count), &httptrace.ClientTrace{GotFirstResponseByte: func() { count.Add(1) }})
}

// tokenRefused reports whether such a call's only answer was a 401. After a
// redirect it may have run, and must not be repeated with a new token.
func tokenRefused(ctx context.Context, err error) bool {
	count, _ := ctx.Value(requestCount{}).(*atomic.Int32)
	status, ok := errors.AsType[*app.StatusError](err)
	return count != nil && count.Load() == 1 && ok && status.StatusCode == http.StatusUnauthorized
}
