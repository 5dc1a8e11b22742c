package openapi

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/webapi"
)

// describeResponse sets what a request asks for, and what its result shows. It
// prefers JSON, and lets a caller choose among several types.
func (l *loader) describeResponse(op operation, r *request, sig *signature) {
	offered := l.responseTypes(op)
	i := slices.IndexFunc(offered, func(contentType string) bool { return webapi.IsJSON(webapi.MediaType(contentType)) })
	usual := append(offered, "application/json")[max(i, 0)]
	r.accept, r.shownHeaders = usual+", */*;q=0.8", l.responseHeaders(op)

	const name = "accept"
	taken := slices.ContainsFunc(sig.args, func(a argument) bool { return a.name == name })
	if len(offered) > 1 && !taken && r.api.Header.Get(name) == "" {
		sig.args = append(sig.args, argument{field: field{name: name, in: inHeader}, schema: rawjson.Object{
			{Name: "type", Value: rawjson.Quote("string")},
			{Name: "enum", Value: rawjson.Marshal(offered)},
			{Name: "description", Value: rawjson.Quote("The media type of the response. The default is " + usual + ".")},
		}})
	}
}

func (l *loader) responseTypes(op operation) (offered []string) {
	declared := cmp.Or(op.get("produces"), l.root.get("produces")).texts()
	for _, response := range l.successes(op) {
		for _, media := range response.get("content").all() {
			declared = append(declared, media.name)
		}
	}
	seen := map[string]bool{"*/*": true}
	for _, contentType := range declared {
		if !hasControl(contentType) && !seen[contentType] {
			offered, seen[contentType] = append(offered, contentType), true
		}
	}
	return offered
}

// responseHeaders lists the declared headers, less cookies and those that only describe the transfer.
func (l *loader) responseHeaders(op operation) (names []string) {
	responses := l.successes(op)
	if responses == nil {
		fallback, _ := l.resolve(op.get("responses").get("default")) // a broken one declares nothing
		responses = []*node{fallback}
	}
	for _, response := range responses {
		for _, header := range response.get("headers").all() {
			switch name := http.CanonicalHeaderKey(header.name); name {
			case "Set-Cookie", "Content-Type", "Content-Encoding", "Transfer-Encoding", "Connection":
			default:
				names = append(names, strings.Clone(name))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// withHeaders adds a block of text with those of the named headers that came.
func withHeaders(reply *service.Reply, names []string, header http.Header, hasBody bool) *service.Reply {
	var lines []string
	for _, name := range names {
		// The result of an empty response has its Location already.
		if values := header[name]; values != nil && (hasBody || name != "Location") {
			lines = append(lines, name+": "+strings.ToValidUTF8(strings.Join(values, ", "), "\uFFFD"))
		}
	}
	if lines != nil {
		blocks, _ := rawjson.Elements(reply.Result.Get("content")) // webapi.Reply wrote them
		block := rawjson.Object{{Name: "type", Value: rawjson.Quote("text")}, {Name: "text", Value: rawjson.Quote("Response headers:\n" + strings.Join(lines, "\n"))}}
		reply.Result = reply.Result.With("content", rawjson.Array(append(blocks, block.JSON())...))
	}
	return reply
}
