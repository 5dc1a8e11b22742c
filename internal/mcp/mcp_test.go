package mcp_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
)

func TestEventStreamsInEveryLineEnding(t *testing.T) {
	const stream = "\ufeff: comment\nid: 1\ndata:\n\nretry: 250\nevent: endpoint\ndata: a\ndata:b\n\n\ndata: {}"
	for _, ending := range []string{"\n", "\r\n", "\r"} {
		events := mcp.NewEventReader(iotest.OneByteReader(strings.NewReader(strings.ReplaceAll(stream, "\n", ending))), 100)
		var got []string
		for {
			kind, data, err := events.Next()
			if err != nil {
				break
			}
			got = append(got, kind+"="+string(data))
		}
		if !slices.Equal(got, []string{"endpoint=a\nb", "={}"}) || events.LastID != "1" || events.Retry.Milliseconds() != 250 {
			t.Errorf("%q: got %q, id %q, retry %v", ending, got, events.LastID, events.Retry)
		}
	}
}

func TestLinesOutliveTheNextRead(t *testing.T) {
	var want []string
	for i := range 40 {
		want = append(want, strings.Repeat(string(rune('A'+i)), []int{3000, 3000, 200_000, 200_000}[i%4]))
	}
	var kept [][]byte
	lines := mcp.NewLineReader(strings.NewReader(strings.Join(want, "\n")), 1<<20)
	for line, err := lines.Next(); err == nil; line, err = lines.Next() {
		kept = append(kept, line)
	}
	if !slices.EqualFunc(kept, want, func(line []byte, text string) bool { return string(line) == text }) {
		t.Error("reading on has changed a line that was returned")
	}
}

func TestOverlongLineIsSkippedAndKeepsItsID(t *testing.T) {
	const limit = 100 << 10
	filler := strings.Repeat("x", 3*limit)
	lines := mcp.NewLineReader(strings.NewReader(
		`{"jsonrpc":"2.0","id":7,"result":{"id":1,"a":"`+filler+`"}}`+"\n"+
			`{"result":{"id":1,"a":"`+filler+`","b":{"id":2}},"jsonrpc":"2.0","id":8}`+"\r\n"+
			filler[:limit]+"\n"), limit)
	for _, want := range []string{"7", "8"} {
		_, err := lines.Next()
		if long, ok := errors.AsType[*mcp.TooLongError](err); !ok || string(long.ID) != want {
			t.Errorf("got %#v, want id %s", err, want)
		}
	}
	if line, err := lines.Next(); len(line) != limit || err != nil {
		t.Errorf("a line at the limit: %d bytes, %v", len(line), err)
	}
}

func TestBodyAtAndPastTheLimit(t *testing.T) {
	const limit = 5 << 20
	for _, size := range []int{0, limit, limit + 1} {
		for _, declared := range []int64{-1, int64(size)} {
			body, err := mcp.ReadBody(bytes.NewReader(make([]byte, size)), declared, limit)
			if (err != nil) != (size > limit) || (err == nil && len(body) != size) {
				t.Errorf("%d bytes, declared %d: got %d, %v", size, declared, len(body), err)
			}
		}
	}
}

func TestHeaderParams(t *testing.T) {
	params, err := mcp.Params([]byte(`{"properties":{"x-mcp-header":{},"a":{"properties":{"n":{"type":"integer","x-mcp-header":"N"}}},"s":{"type":"string","x-mcp-header":"s"}}}`))
	if err != nil || len(params) != 2 {
		t.Fatal(params, err)
	}
	for _, c := range []struct {
		param        int
		args, header string
		agrees       bool
	}{
		{0, `{"a":{"n":42.0}}`, "42", true},
		{0, `{"a":{"n":9007199254740993}}`, "9007199254740992", false},
		{0, `{"a":{"n":9007199254740993.0}}`, "9007199254740992", false},
		{0, `{"a":{"n":42}}`, "042", false},
		{0, `{"a":{"n":null}}`, "", true},
		{0, `{}`, "1", false},
		{1, `{"s":"42.0"}`, "42", false},
		{1, `{"s":"é"}`, mcp.EncodeHeader("é"), true},
		{1, `{"s":"a"}`, "", false},
	} {
		header := http.Header{}
		if c.header != "" {
			header.Set(params[c.param].Header, c.header)
		}
		if params[c.param].Agrees(header, []byte(c.args)) != c.agrees {
			t.Errorf("%+v", c)
		}
	}
	for _, property := range []string{`{"type":"number","x-mcp-header":"A"}`, `{"type":"string","x-mcp-header":"a b"}`, `{"items":{"type":"string","x-mcp-header":"A"}}`} {
		if _, err := mcp.Params(fmt.Appendf(nil, `{"properties":{"p":%s}}`, property)); err == nil {
			t.Errorf("accepted %s", property)
		}
	}
}

func FuzzHeader(f *testing.F) {
	for _, seed := range []string{"", " a", "a\r\nb: c", "=?base64?=", "=?base64?YQ==?=", "世界"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		header := mcp.EncodeHeader(value)
		if back, ok := mcp.DecodeHeader(header); !ok || back != value || strings.ContainsAny(header, "\r\n\x00") {
			t.Errorf("%q became %q and then %q", value, header, back)
		}
	})
}

func FuzzMessage(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"a","params":{"b":[1,` + "\r\n" + `2]}}`, `{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"m"}}`,
		`{"jsonrpc":"2.0","id":"x","result":{"a":"` + strings.Repeat("b", 40<<10) + `","c":1}}`, `{"jsonrpc":"2.0","id":1,"error":"no"}`, `{"level":"info"}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, malformed := mcp.Parse(data)
		if malformed != nil {
			return
		}
		line := m.Encode()
		again, malformed := mcp.Parse(line)
		if malformed != nil || bytes.ContainsAny(line, "\r\n") || again.Method != m.Method || !bytes.Equal(again.ID, m.ID) {
			t.Fatalf("%q became %q: %v", data, line, malformed)
		}
		pieces, size := m.Pieces()
		if _, err := rawjson.Parse(bytes.Join(pieces, nil)); err != nil || size != len(line) {
			t.Errorf("the pieces of %q are %d bytes of %d: %v", data, size, len(line), err)
		}
	})
}

func FuzzLines(f *testing.F) {
	f.Add([]byte("a\r\n\n{\"id\":1,\"result\":{}}\ndata: x\r\r"), 3)
	f.Fuzz(func(t *testing.T, data []byte, limit int) {
		lines := mcp.NewLineReader(bytes.NewReader(data), max(limit, 1))
		for {
			line, err := lines.Next()
			if errors.Is(err, io.EOF) {
				return
			}
			if len(line) > max(limit, 1) || bytes.Contains(line, []byte("\n")) {
				t.Fatalf("got the line %q", line)
			}
		}
	})
}

// FuzzEvents holds that how the bytes of a stream arrive changes none of its events.
func FuzzEvents(f *testing.F) {
	f.Add([]byte("\ufeffevent: a\r\ndata: 1\rdata:2\n\n: beat\n\nid: 7\nretry: 9\ndata: {}"))
	f.Fuzz(func(t *testing.T, data []byte) {
		read := func(r io.Reader) (all []string) {
			for events := mcp.NewEventReader(r, 64); ; {
				kind, data, err := events.Next()
				if errors.Is(err, io.EOF) {
					return all
				}
				all = append(all, fmt.Sprint(kind, string(data), err, events.LastID, events.Retry))
			}
		}
		if whole, trickled := read(bytes.NewReader(data)), read(iotest.OneByteReader(bytes.NewReader(data))); !slices.Equal(whole, trickled) {
			t.Errorf("%q gives %q at once, and %q a byte at a time", data, whole, trickled)
		}
	})
}
