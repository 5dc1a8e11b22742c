package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

func TestAnyNameIsOneToken(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringN(1, 20, -1).Draw(t, "name")
		if strings.ContainsAny(Token(name), ".*> \t\r\n/") || Speaker(From(name, Beat)) != name {
			t.Fatalf("%q is spelt %q", name, Token(name))
		}
	})
	if name := Speaker("toolfab.from.%68ub.beat"); name != "" {
		t.Errorf("a second spelling passes for %q", name)
	}
}

func TestPayloadsCrossUntouched(t *testing.T) {
	const odd = "{\"b\": 12345678901234567890,\n\"a\":\"<\\u00e9>\"}"
	sent := Envelope{Request: service.Request{Name: "x", Args: []byte(odd), Meta: rawjson.Object{{Name: "m", Value: []byte("1")}}}, Timeout: time.Second}
	data, err := sent.Encode()
	if got, _ := ParseEnvelope(bytes.Join(data, nil)); err != nil || !reflect.DeepEqual(*got, sent) {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, reply := range []*service.Reply{
		service.Structured([]byte(odd)), service.Refuse(service.Forbidden, "no"), {Result: rawjson.Object{}},
		{State: "s", Questions: map[string]service.Question{"q": {Method: service.Elicit, Params: []byte("{}")}}},
	} {
		if got, err := ParseOutcome(bytes.Join(EncodeOutcome(reply, nil), nil)); err != nil || !reflect.DeepEqual(got, reply) {
			t.Errorf("got %+v, %v; want %+v", got, err, reply)
		}
	}
}

func TestPartsMakeUpTheResultAndCopyNoBulk(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var result rawjson.Object
		for i, size := range rapid.SliceOfN(rapid.IntRange(1, 2*bulk), 0, 4).Draw(t, "sizes") {
			result = append(result, rawjson.Member{Name: strings.Repeat(`"`, i), Value: bytes.Repeat([]byte("1"), size)})
		}
		m, step := withObject([]byte("\n"), result), rapid.IntRange(100, 3*bulk).Draw(t, "step")
		var got []byte
		for at := 0; at < m.size(); at += step {
			got = m.appendRange(got, at, at+step)
		}
		if string(got) != "\n"+string(result.JSON()) {
			t.Fatalf("got %s", got)
		}
		for _, member := range result {
			if len(member.Value) >= bulk && !slices.ContainsFunc(m, func(part []byte) bool { return &part[0] == &member.Value[0] }) {
				t.Fatalf("%d bytes were copied", len(member.Value))
			}
		}
	})
}

func TestALostChunkIsNoticed(t *testing.T) {
	p := Pipe{partial: append(make([]byte, 0, 6), "ab"...)}
	if _, _, err := p.Receive(Frame{Kind: Outcome, Offset: 4, Total: 6, Body: []byte("ef")}, 100); !errors.Is(err, ErrBroken) {
		t.Errorf("got %v", err)
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(Frame{Request, "caller", 7, 2, 9, []byte("{}\n{}")}.Append(nil))
	f.Add([]byte{Version, byte(Outcome), 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, err := ParseFrame(data)
		if err != nil {
			return
		}
		again, err := ParseFrame(frame.Append(nil))
		if err != nil || !bytes.Equal(again.Append(nil), frame.Append(nil)) || frame.Offset+len(frame.Body) > frame.Total {
			t.Fatalf("%+v came back as %+v, %v", frame, again, err)
		}
		if reply, err := ParseOutcome(frame.Body); (reply == nil) == (err == nil) {
			t.Fatalf("an outcome is %v and %v", reply, err)
		} else if err == nil && !json.Valid(reply.Result.JSON()) {
			t.Fatalf("a worker got %s past the gateway", reply.Result.JSON())
		}
	})
}

// FuzzChunks sends pieces of one message in any order: three bytes say each
// piece's offset, length and claimed total.
func FuzzChunks(f *testing.F) {
	f.Add([]byte{0, 4, 9, 4, 5, 9})
	f.Add([]byte{0, 4, 9, 0, 2, 6, 4, 5, 9, 0, 1, 255})
	f.Fuzz(func(t *testing.T, pieces []byte) {
		const limit = 200
		message := make([]byte, 512)
		for i := range message {
			message[i] = byte(i)
		}
		var p Pipe
		for ; len(pieces) >= 3; pieces = pieces[3:] {
			from := int(pieces[0])
			frame, err := ParseFrame(Frame{Kind: Outcome, Offset: from, Total: int(pieces[2]), Body: message[from : from+int(pieces[1])]}.Append(nil))
			if err != nil {
				continue
			}
			if body, whole, _ := p.Receive(frame, limit); cap(p.partial) > limit || (whole && !bytes.Equal(body, message[:frame.Total])) {
				t.Fatalf("%+v made %v", frame, body)
			}
		}
	})
}
