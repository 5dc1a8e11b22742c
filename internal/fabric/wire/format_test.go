package wire

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// writesBack checks that a message is read whole, and written as it was.
func writesBack[T any](t *testing.T, stored json.RawMessage) {
	t.Helper()
	message := new(T)
	if err := json.Unmarshal(stored, message); err != nil || string(rawjson.Marshal(message)) != string(stored) {
		t.Errorf("%s came back as %s, %v", stored, rawjson.Marshal(message), err)
	}
}

func TestVersionOneMessages(t *testing.T) {
	var stored struct {
		Heartbeat, Announcement, Catalog json.RawMessage
		Request                          string
		Outcomes                         []string
	}
	if data, err := os.ReadFile("testdata/v1.json"); err != nil || json.Unmarshal(data, &stored) != nil {
		t.Fatal("the fixture is unreadable:", err)
	}
	writesBack[Heartbeat](t, stored.Heartbeat)
	writesBack[Announcement](t, stored.Announcement)
	writesBack[service.Catalog](t, stored.Catalog)
	for _, outcome := range stored.Outcomes {
		if got := bytes.Join(EncodeOutcome(ParseOutcome([]byte(outcome))), nil); string(got) != outcome {
			t.Errorf("%q came back as %q", outcome, got)
		}
	}

	frame, err := ParseFrame([]byte(stored.Request))
	if err != nil || frame.Kind != Request || frame.Caller != "c" || frame.Call != 7 || frame.Total != len(frame.Body) {
		t.Fatalf("got %+v, %v", frame, err)
	}
	want := &Envelope{Timeout: time.Second, Key: "k", Request: service.Request{
		Method: service.CallTool, Service: "net", Name: "cli", Args: []byte("{}"), Caller: service.Caller{User: "u"},
	}}
	if got, err := ParseEnvelope(frame.Body); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := ParseFrame([]byte("\x02" + stored.Request[1:])); err == nil {
		t.Error("a frame of version 2 was read")
	}
}

func TestMessagesMayGainFields(t *testing.T) {
	const novel = `"novel":{"a":[1,null]}`
	if e, err := ParseEnvelope([]byte(`{` + novel + `,"name":"cli","caller":{` + novel + `,"user":"u"}}` + "\n{}")); err != nil || e.Name != "cli" || e.Caller.User != "u" {
		t.Errorf("got %+v, %v", e, err)
	}
	if reply, err := ParseOutcome([]byte(`{` + novel + `}` + "\n" + `{"isError":true}`)); err != nil || !reply.Failed() {
		t.Errorf("got %+v, %v", reply, err)
	}
}

func TestAFrameOfALaterKindIsPassedOver(t *testing.T) {
	p := Pipe{partial: append(make([]byte, 0, 4), "ab"...)}
	for _, novel := range []Frame{{Kind: 99}, {Kind: 99, Total: 500}, {Kind: 99, Offset: 1, Total: 2, Body: []byte("x")}} {
		if _, whole, err := p.Receive(novel, 100); whole || err != nil {
			t.Errorf("%+v is whole: %v, %v", novel, whole, err)
		}
	}
	if body, _, err := p.Receive(Frame{Kind: Outcome, Offset: 2, Total: 4, Body: []byte("cd")}, 100); string(body) != "abcd" {
		t.Errorf("got %q, %v", body, err)
	}
}

func TestFieldsAddedToVersionOne(t *testing.T) {
	var stored struct {
		Heartbeat, Announcement json.RawMessage
		Envelope                string
	}
	if data, err := os.ReadFile("testdata/v1-full.json"); err != nil || json.Unmarshal(data, &stored) != nil {
		t.Fatal("the fixture is unreadable:", err)
	}
	writesBack[Heartbeat](t, stored.Heartbeat)
	writesBack[Announcement](t, stored.Announcement)
	want := &service.Loan{User: "u", Secrets: map[string]string{"key": "s"}, Grant: "g", Link: "l"}
	if got, err := ParseEnvelope([]byte(stored.Envelope)); err != nil || got.Confirm != AfterPause || !reflect.DeepEqual(got.Loan, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}
