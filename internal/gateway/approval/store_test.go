package approval

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/gateway/ratelimit"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

func newDesk(t *testing.T, urls ...string) *Desk { return newDeskIn(t, t.TempDir(), urls...) }

func newDeskIn(t *testing.T, stateDir string, urls ...string) *Desk {
	inv, log := inventory.Default(), slog.New(slog.DiscardHandler)
	inv.StateDir, inv.Broker.URL = stateDir, urls
	b, err := broker.Open(t.Context(), inv, log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { b.Close() })
	d, err := NewDesk(b, log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Close)
	return d
}

func TestStoredVersions(t *testing.T) {
	d := newDesk(t)
	kv, err := d.bucket.Open(t.Context())
	stored, _ := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	for id, value := range map[string][]byte{"old": stored, "new": bytes.Replace(stored, []byte(`"v":1`), []byte(`"v":2`), 1)} {
		if _, err := kv.Put(t.Context(), requestKey+id, value); err != nil {
			t.Fatal(err)
		}
	}
	if r, err := d.Get(t.Context(), "old"); err != nil || r.Status != Expired || string(r.Arguments) != `{"host":"r1"}` {
		t.Errorf("got %+v, %v", r, err)
	}
	for _, id := range []string{"*", ">", "", "o d", "none"} {
		if r, err := d.Get(t.Context(), id); !errors.Is(err, ErrNotFound) {
			t.Errorf("%q found %v, %v", id, r, err)
		}
	}
	if _, err := d.Get(t.Context(), "new"); err == nil || !strings.Contains(err.Error(), "upgrade toolfab") {
		t.Errorf("got %v", err)
	}
}

func TestARequestOfAnEarlierReleaseIsJoined(t *testing.T) {
	d := newDesk(t)
	old := Request{Version: version, Info: Info{Status: Approved, User: "alice", Expires: time.Now().Add(time.Hour)}}
	digest := service.Digest([]string{"alice", "tools/call", "net", "cfg", ""}, []byte(`{"a":1}`), nil, []byte("null"), []byte(`["leads"]`))
	stored, _, err := d.join(t.Context(), fmt.Sprintf("%x", digest), old, func() error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	req := &service.Request{Call: new(service.Call), Method: service.CallTool, Service: "net", Name: "cfg", Args: []byte(`{"a":1}`), Caller: service.Caller{User: "alice"}}
	if r, err := d.file(t.Context(), req, &service.Hold{Approvers: []string{"leads"}, Expire: time.Hour}, nil); err != nil || r.ID != stored.ID {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestEveryStoredFieldIsRead(t *testing.T) {
	stored, err := os.ReadFile("testdata/v1-full.json")
	if err != nil {
		t.Fatal(err)
	}
	if r, err := decode(stored, 1); err != nil || !bytes.Equal(rawjson.Marshal(r), bytes.TrimSpace(stored)) {
		t.Errorf("got %s, %v", rawjson.Marshal(r), err)
	}
}

// A flush is seen by making it fail: the broker writes on, to the file that it has open.
func TestADenialIsFlushed(t *testing.T) {
	dir := t.TempDir()
	d, lee := newDeskIn(t, dir), service.Caller{User: "lee"}
	req := &service.Request{Call: new(service.Call), Name: "cfg", Caller: service.Caller{User: "alice"}}
	r, err := d.file(t.Context(), req, &service.Hold{Approvers: []string{"lee"}, Expire: time.Hour}, nil)
	if err != nil {
		t.Fatal(err)
	}
	blocks := filepath.Join(dir, "jetstream", "$G", "streams", "KV_"+bucketName, "msgs")
	if err := os.Rename(blocks, blocks+".away"); err != nil {
		t.Fatal(err)
	}
	defer os.Rename(blocks+".away", blocks) //nolint:errcheck // only for a clean stop
	if _, err := d.Decide(t.Context(), r.ID, lee, Denied, ""); err == nil || !strings.Contains(err.Error(), "it is denied, but a power loss") {
		t.Errorf("got %v", err)
	}
}

func TestOpenRequestsCannotFillTheStore(t *testing.T) {
	d := newDesk(t)
	file := func(user string, n int, expire time.Duration) (*Request, error) {
		d.filed = ratelimit.Meter{} // as if a minute had passed
		req := &service.Request{Call: new(service.Call), Name: "cfg", Args: fmt.Appendf(nil, `{"n":%d}`, n), Caller: service.Caller{User: user}}
		return d.file(t.Context(), req, &service.Hold{Expire: expire}, nil)
	}
	expired, err := file("alice", -1, time.Nanosecond)
	for n := 0; n < maxOpen && err == nil; n++ {
		_, err = file("alice", n, time.Hour)
	}
	if err != nil {
		t.Fatal(err)
	}
	if _, err := file("alice", maxOpen, time.Hour); err == nil {
		t.Error("there is no bound on one user's open requests")
	}
	_, retry := file("alice", 0, time.Hour)
	if _, other := file("bob", 0, time.Hour); retry != nil || other != nil {
		t.Errorf("a retry got %v, and another user %v", retry, other)
	}
	if r, err := d.Get(t.Context(), expired.ID); err != nil || r.Status != Expired || r.Arguments != nil {
		t.Errorf("an expired request is %+v, %v", r, err)
	}
}

func TestRequestsAreBounded(t *testing.T) {
	d := newDesk(t)
	hold := func(args string) (*service.Reply, error) {
		req := &service.Request{Call: new(service.Call), Method: service.CallTool, Name: "cfg", Args: []byte(args), Caller: service.Caller{User: "alice"}}
		_, refusal, err := d.File(t.Context(), req, &service.Hold{Expire: time.Hour}, nil)
		return refusal, err
	}
	if reply, _ := hold(`{"a":"` + strings.Repeat("x", maxArguments) + `"}`); reply.Refusal != service.Forbidden {
		t.Errorf("huge arguments: %s", reply.Text())
	}
	for i := range 2 * maxFiled {
		reply, err := hold(fmt.Sprintf(`{"a":%d}`, i))
		if reply != nil || err != nil {
			if i < maxFiled || reply.Refusal != service.RateLimited {
				t.Errorf("request %d: %v, %v", i, reply, err)
			}
			return
		}
	}
	t.Error("there is no bound on one user's requests")
}

func TestListingAndFilingReadOnlyOpenRequests(t *testing.T) {
	d, alice := newDesk(t), service.Caller{User: "alice"}
	file := func(n int) *Request {
		d.filed = ratelimit.Meter{} // as if a minute had passed
		req := &service.Request{Call: new(service.Call), Name: "cfg", Args: fmt.Appendf(nil, `{"n":%d}`, n), Caller: alice}
		r, err := d.file(t.Context(), req, &service.Hold{Expire: time.Hour}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	open := file(0)
	// cost counts the broker's messages for one more request, from filing to closing.
	cost := func(n int) uint64 {
		before := d.broker.Conn().Stats().InMsgs
		r := file(n)
		if pending, err := d.Pending(t.Context(), alice); err != nil || len(pending) != 2 || pending[0].ID != open.ID || pending[1].ID != r.ID {
			t.Fatalf("got %+v, %v", pending, err)
		}
		if err := d.Withdraw(t.Context(), r.ID, alice); err != nil {
			t.Fatal(err)
		}
		return d.broker.Conn().Stats().InMsgs - before
	}
	early := cost(1)
	for n := 2; n < 50; n++ {
		cost(n)
	}
	if late := cost(50); late > 2*early {
		t.Errorf("a request took %d messages at first, and %d after 49 were closed", early, late)
	}
}

// Any replica may answer a direct get, though it lacks the last write.
func TestReadsGoToTheLeader(t *testing.T) {
	d, alice := newDesk(t), service.Caller{User: "alice"}
	direct, err := d.broker.Conn().SubscribeSync("$JS.API.DIRECT.>")
	if err != nil {
		t.Fatal(err)
	}
	r, err := d.file(t.Context(), &service.Request{Call: new(service.Call), Name: "cfg", Caller: alice}, &service.Hold{Expire: time.Hour}, nil)
	if err == nil {
		err = d.Withdraw(t.Context(), r.ID, alice)
	}
	if n, _, _ := direct.Pending(); err != nil || n > 0 {
		t.Errorf("%d direct gets, %v", n, err)
	}
}

func TestFilingAndWaitingCostTheSameHoweverManyAreOpen(t *testing.T) {
	d := newDesk(t)
	file := func(user int) (id string, messages uint64) {
		before := d.broker.Conn().Stats().OutMsgs
		req := &service.Request{Call: new(service.Call), Name: "cfg", Caller: service.Caller{User: fmt.Sprint(user)}}
		r, err := d.file(t.Context(), req, &service.Hold{Expire: time.Hour}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return r.ID, d.broker.Conn().Stats().OutMsgs - before
	}
	_, early := file(0)
	const open = 100
	for user := range open {
		id, _ := file(1 + user)
		_, leave := d.enter(id)
		defer leave()
	}
	if _, late := file(-1); late > early {
		t.Errorf("filing took %d messages at first, and %d beside %d open requests", early, late, open)
	}
	if reads := open / d.pollPause().Seconds(); reads > 10 {
		t.Errorf("%d waiters read %v times a second", open, reads)
	}
}

func TestACommandLeavesAuditLinesToAGateway(t *testing.T) {
	ctx, command := t.Context(), newDesk(t)
	left := func(name string) *Request {
		req := &service.Request{Call: new(service.Call), Name: name, Caller: service.Caller{User: "ann"}}
		r, err := command.file(ctx, req, &service.Hold{Expire: time.Hour}, nil)
		if err == nil {
			r, err = command.markLeft(ctx, r.ID, req.Call)
		}
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	expired := left("expired")
	expired.Expires = time.Now()
	if err := errors.Join(command.put(ctx, expired), command.Withdraw(ctx, left("withdrawn").ID, service.Caller{})); err != nil {
		t.Fatal(err)
	}
	gateway, err := NewDesk(command.broker, command.log)
	if err != nil {
		t.Fatal(err)
	}
	defer gateway.Close()
	var lines []string
	gateway.Record = func(req *service.Request) { lines = append(lines, req.Name+" "+string(req.Call.Outcome)) }
	for _, d := range []*Desk{command, gateway, gateway} {
		if open, err := d.Open(ctx); err != nil || len(open) > 0 {
			t.Fatal(open, err)
		}
	}
	if slices.Sort(lines); !slices.Equal(lines, []string{"expired expired", "withdrawn cancelled"}) {
		t.Errorf("the audit lines are %q", lines)
	}
}
