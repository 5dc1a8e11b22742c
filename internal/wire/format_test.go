package wire

import (
	"encoding/json"
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/rawjson"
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
		if got := EncodeOutcome(ParseOutcome([]byte(outcome))); string(got) != outcome {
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
