package results

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

const toolName = "read_result"

const input = `{"type":"object","properties":{` +
	`"handle":{"type":"string","description":"The handle that came in place of the result."},` +
	`"offset":{"type":"integer","minimum":0,"maximum":2147483647,"description":"The byte to start at, such as the last answer's next_offset."},` +
	`"limit":{"type":"integer","minimum":1,"maximum":2147483647,"default":20000,"description":"How many bytes to return at most."},` +
	`"grep":{"type":"string","maxLength":1000,"description":"Return only the lines that match this regular expression, each after its offset. (?i) ignores case."},` +
	`"path":{"type":"string","maxLength":1000,"description":"Read only this part of a JSON result, such as $.items[0:10].name or $.items[*].id."},` +
	`"raw":{"type":"boolean","description":"Read the whole MCP result as JSON, with its images and other content."}` +
	`},"required":["handle"],"additionalProperties":false}`

// minPage lets a reader advance under a limit that leaves no room for text.
const minPage = 64

type query struct {
	Handle, Grep, Path string
	Offset, Limit      int
	Raw                bool
}

// A page is the structured content of an answer.
type page struct {
	Text   string `json:"text"`
	Offset int    `json:"offset"`
	// Next is absent at the end.
	Next int `json:"next_offset,omitempty"`
	Size int `json:"size"`
}

// Tool is read_result. A result is read only by its owner, and only while
// allowed says that its tool is theirs to use.
func (s *Store) Tool(allowed func(req *service.Request, svc, tool string) bool) schema.Tool {
	return schema.Tool{Tool: service.NewTool(service.Definition{
		Name: toolName, InputSchema: json.RawMessage(input),
		Description: "Read a result that was too large to return, by its handle: a page at a time, the lines that match a pattern, or the value at a JSON path.",
		Hints:       service.Hints{Title: "Read a kept result", ReadOnly: new(true), Idempotent: new(true), OpenWorld: new(false)},
	}), Handle: func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		var q query
		if err := json.Unmarshal(req.Args, &q); err != nil {
			return nil, err
		}
		return s.read(ctx, q, func(l label) bool {
			return l.Owner == ownerOf(req.Caller) && allowed(req, l.Service, l.Tool)
		})
	}}
}

// read answers a query. It loads the whole result only for a path, for raw, or
// if the result has no layout.
func (s *Store) read(ctx context.Context, q query, mayRead func(label) bool) (*service.Reply, error) {
	o, err := s.find(ctx, q.Handle, mayRead)
	if err != nil {
		return readFailed(err)
	}
	var t *text
	if o.Layout != nil && q.Path == "" && !q.Raw {
		t = s.text(ctx, o, q.Offset)
	} else {
		result, err := s.result(ctx, o)
		if err != nil {
			return readFailed(err)
		}
		document, err := q.document(result)
		if err != nil {
			return service.Refuse(service.BadArguments, "%v", err), nil
		}
		t = wholeText(document)
	}
	reply, err := q.answer(ctx, t, o.Limit)
	if t.err != nil {
		return readFailed(t.err)
	} else if err != nil {
		return service.Refuse(service.BadArguments, "%v", err), nil
	}
	return reply, nil
}

func readFailed(err error) (*service.Reply, error) {
	if errors.Is(err, errUnknown) {
		return service.Refuse(service.BadArguments, "%v", err), nil
	}
	return nil, fmt.Errorf("reading the kept result: %w", err)
}

// answer stays within the limit that the result itself was over.
func (q query) answer(ctx context.Context, t *text, limit int) (*service.Reply, error) {
	if q.Offset > t.size {
		return nil, fmt.Errorf("the offset %d is past the end, which is at %d", q.Offset, t.size)
	}
	from, most := t.runeStart(q.Offset), min(q.Limit, max(limit, minPage))
	if q.Grep != "" {
		return q.grep(ctx, t, from, most, limit)
	}
	return fit(limit, most, min(most, minPage), func(size int) *service.Reply {
		to := t.runeStart(from + size)
		for ; to == from && to < t.size; size++ { // a whole character at the least
			to = t.runeStart(from + size + 1)
		}
		return newPage(string(t.slice(from, to)), from, to, t.size).reply()
	}), nil
}

func (q query) document(result *service.Reply) (string, error) {
	value := result.Result.Get("structuredContent")
	switch {
	case q.Raw:
		value = result.Result.JSON()
	case q.Path == "":
		return textOf(result), nil
	case value == nil:
		value = json.RawMessage(strings.TrimSpace(textOf(result)))
		if !json.Valid(value) {
			return "", errors.New("the result is not JSON, so it has no paths: use grep or offset")
		}
	}
	if q.Path == "" {
		return string(value), nil
	}
	value, err := pick(value, q.Path)
	if text, isText := rawjson.Unquote(value); isText {
		return text, nil
	}
	return string(value), err
}

func (q query) grep(ctx context.Context, t *text, from, most, limit int) (*service.Reply, error) {
	m, err := newMatcher(q.Grep)
	if err != nil {
		return nil, err
	}
	var lines []string
	var starts []int
	for at, size := from, 0; size <= most || len(lines) < 2; { // one too many, to know where to go on
		found, ok := m.next(ctx, t, at)
		if !ok {
			break
		}
		line := fmt.Sprintf("%d: %s\n", found.start, bytes.TrimSuffix(t.slice(found.start, found.end), []byte("\n")))
		lines, starts, at, size = append(lines, line), append(starts, found.start), found.end, size+len(line)
	}
	return fit(limit, most, 0, func(size int) *service.Reply {
		n := 0
		for ; n < len(lines) && (n == 0 || len(lines[n]) <= size); n++ {
			size -= len(lines[n])
		}
		return newPage(strings.Join(lines[:n], ""), from, append(starts, t.size)[n], t.size).reply()
	}), ctx.Err()
}

func newPage(text string, from, to, size int) page {
	if to == size {
		to = 0
	}
	return page{text, from, to, size}
}

func (p page) reply() *service.Reply {
	note := "[No more.]"
	if p.Next > 0 {
		note = fmt.Sprintf("[More: go on from offset %d of %d.]", p.Next, p.Size)
	} else if p.Text == "" {
		note = "[Nothing found.]"
	}
	block := func(text string) json.RawMessage {
		return rawjson.Object{{Name: "type", Value: rawjson.Quote("text")}, {Name: "text", Value: rawjson.Quote(text)}}.JSON()
	}
	return &service.Reply{Result: rawjson.Object{
		{Name: "content", Value: rawjson.Array(block(p.Text), block(note))},
		{Name: "structuredContent", Value: rawjson.Marshal(p)},
	}}
}
