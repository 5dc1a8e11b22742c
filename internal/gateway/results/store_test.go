package results

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"pgregory.net/rapid"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A lab is a store on a broker of its own.
type lab struct {
	*Store
	t *testing.T
}

func newLab(t *testing.T, maxSize inventory.Size) lab {
	inv := inventory.Default()
	inv.StateDir = t.TempDir()
	b := must(broker.Open(t.Context(), inv, slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { b.Close() })
	return lab{New(b, func() inventory.Results { return inventory.Results{Expire: time.Hour, MaxSize: maxSize} }), t}
}

func (l lab) keep(result *service.Reply) string {
	data := result.Result.JSON()
	handle := newHandle("call", "ann", data)
	must(l.put(l.t.Context(), handle, label{Version: version, Limit: 100_000, Expires: time.Now().Add(time.Hour)}, data, textOf(result)))
	return handle
}

// page answers a query, and counts the bytes that the broker sent for it.
func (l lab) page(q query) (p page, received uint64) {
	l.t.Helper()
	before := l.broker.Conn().Stats().InBytes
	reply := must(l.read(l.t.Context(), q, func(label) bool { return true }))
	if reply.Failed() {
		return page{Text: reply.Text()}, 0
	}
	if err := json.Unmarshal(reply.Value(), &p); err != nil {
		l.t.Fatal(err)
	}
	return p, l.broker.Conn().Stats().InBytes - before
}

func numbered(count int, separator string) string {
	var b strings.Builder
	for i := range count {
		fmt.Fprintf(&b, `é "item" %07d%s`, i, separator)
	}
	return b.String()
}

func TestAReadCostsAboutItsPage(t *testing.T) {
	l := newLab(t, 64<<20)
	for _, separator := range []string{"\n", " "} {
		text := numbered(250_000, separator)
		handle := l.keep(service.Text(text))
		for _, item := range []int{0, 120_000, 249_990} {
			offset := item * len(numbered(1, separator))
			p, cost := l.page(query{Handle: handle, Offset: offset, Limit: 20_000})
			if len(p.Text) < min(19_990, len(text)-offset) || !strings.HasPrefix(text[offset:], p.Text) || p.Size != len(text) || cost > 4*maxChunk {
				t.Errorf("the page at %d took %d bytes: %.100q", offset, cost, p.Text)
			}
			p, cost = l.page(query{Handle: handle, Offset: offset, Limit: 500, Grep: `\d+5\b`})
			if !strings.Contains(p.Text, fmt.Sprintf("%07d", item+5)) || cost > 4*maxChunk {
				t.Errorf("grep from %d took %d bytes: %.100q", offset, cost, p.Text)
			}
		}
		if p, _ := l.page(query{Handle: handle, Limit: 500, Grep: "0249999"}); !strings.Contains(p.Text, "0249999") || p.Next != 0 {
			t.Errorf("grep for the last item gave %+v", p)
		}
	}
}

func TestChunksAreFoundAmongThoseOfOtherGateways(t *testing.T) {
	l, ctx := newLab(t, 64<<20), t.Context()
	stream, js := must(l.bucket.Open(ctx)).stream, l.broker.JetStream()
	text := numbered(500, "\n")
	layout, object := pack(nil, text, 64)
	for i, chunk := range slices.Collect(slices.Chunk(object, 64)) {
		for range i % 3 {
			must(js.Publish(ctx, chunkPrefix+"other", chunk[:10]))
		}
		must(js.Publish(ctx, chunkPrefix+"own", chunk))
	}
	at, before := cursor{subject: chunkPrefix + "own", sequence: 1}, l.broker.Conn().Stats().InMsgs
	must(at.seek(ctx, stream, 100))
	if reads := l.broker.Conn().Stats().InMsgs - before; reads > 12 {
		t.Errorf("chunk 100 took %d reads", reads)
	}
	if got := must(at.read(ctx, stream, 101, 139)); string(got) != text[101*layout.Chunk:140*layout.Chunk] {
		t.Errorf("got %q", got)
	}
}

func TestAResultThatIsPartlyGoneIsUnknown(t *testing.T) {
	l, ctx := newLab(t, 64<<20), t.Context()
	handle := l.keep(service.Text(numbered(10_000, "\n")))
	if err := must(l.bucket.Open(ctx)).stream.DeleteMsg(ctx, 3); err != nil {
		t.Fatal(err)
	}
	for _, q := range []query{{Offset: 2*maxChunk - 100}, {Offset: 2*maxChunk + 100}, {Grep: "0009999"}, {Grep: "(?i)none"}} {
		q.Handle, q.Limit = handle, 2000
		if p, _ := l.page(q); p.Text != errUnknown.Error() {
			t.Errorf("%+v gave %.100q", q, p.Text)
		}
	}
}

// It deletes the store only once: NATS keeps the files of a stream that is deleted
// again while it still clears up after the first time.
func TestResultsAreKeptAfterTheBrokerLostTheirStore(t *testing.T) {
	l := newLab(t, 1<<20)
	lost := query{Handle: l.keep(service.Text("lost")), Limit: 100}
	if err := l.broker.JetStream().DeleteObjectStore(t.Context(), bucketName); err != nil {
		t.Fatal(err)
	}
	if p, _ := l.page(lost); p.Text != errUnknown.Error() {
		t.Errorf("the lost result gave %q", p.Text)
	}
	if p, _ := l.page(query{Handle: l.keep(service.Text("new")), Limit: 100}); p.Text != "new" {
		t.Errorf("a new result gave %q", p.Text)
	}
}

func TestAResultWithNoRoomForItsTextIsKeptAlone(t *testing.T) {
	l := newLab(t, 150_000)
	block := `{"type":"text","text":"` + strings.Repeat("x", 50_000) + `"}`
	handle := l.keep(&service.Reply{Result: must(rawjson.Parse([]byte(`{"content":[` + block + `,` + block + `]}`)))})
	if p, _ := l.page(query{Handle: handle, Offset: 49_999, Limit: 3}); p.Text != "x\nx" {
		t.Errorf("got %+v", p)
	}
}

func TestPackingLosesNothingAndStoresTextOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, chunk := rapid.String().Draw(t, "text"), rapid.IntRange(numberSize+1, 100).Draw(t, "chunk")
		spelling := rapid.SampledFrom([]string{text, string(rawjson.Quote(text)), "elsewhere"}).Draw(t, "spelling")
		result := []byte(`{"a":` + spelling + `}`)
		l, object := pack(result, text, chunk)
		if got, err := l.unpack(object); err != nil || !bytes.Equal(got, result) {
			t.Fatalf("got %q, %v", got, err)
		}
		if size := len(object) - (len(object)+chunk-1)/chunk*numberSize; spelling != "elsewhere" && size > len(result) {
			t.Fatalf("%d bytes became %d", len(result), size)
		}
		if _, err := l.unpack(nil); text != "" && !errors.Is(err, errDamaged) {
			t.Fatalf("an empty object gave %v", err)
		}
	})
}

func TestEachStoredVersionIsRead(t *testing.T) {
	l, ctx := newLab(t, 1<<20), t.Context()
	result := string(must(os.ReadFile("testdata/object-1.json")))
	for labelFile, objectFile := range map[string]string{"label-1.json": "object-1.json", "label-2.json": "object-2.bin"} {
		handle := newHandle(labelFile, "", nil)
		description := strings.Replace(string(must(os.ReadFile("testdata/"+labelFile))), `"2026-`, `"2999-`, 1)
		meta := jetstream.ObjectMeta{Name: handle, Description: description, Opts: &jetstream.ObjectMetaOptions{ChunkSize: 20}}
		must(must(l.bucket.Open(ctx)).Put(ctx, meta, bytes.NewReader(must(os.ReadFile("testdata/"+objectFile)))))
		for want, q := range map[string]query{
			`"state":"down"}`: {Offset: 27}, "14: \"name\":\"é1\",\"state\":\"down\"}\n": {Grep: "down"}, "é1": {Path: "name"}, result: {Raw: true},
		} {
			q.Handle, q.Limit = handle, 2000
			if p, _ := l.page(q); p.Text != want {
				t.Errorf("%s: %+v gave %q", labelFile, q, p.Text)
			}
		}
	}
}
