package approval

import (
	"errors"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

func TestARestoredApprovalCannotBeUsedAgain(t *testing.T) {
	d, ctx := newDesk(t), t.Context()
	file := func(tool string) *Request {
		req := &service.Request{Call: new(service.Call), Name: tool, Caller: service.Caller{User: "ann"}}
		r, err := d.file(ctx, req, &service.Hold{Expire: time.Hour, Approvers: []string{"lee"}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return r
	}
	approved, pending := file("a"), file("b")
	approved.Status = Approved
	err := d.put(ctx, approved)
	closed, closing := CloseApproved(ctx, d.broker, d.log)
	if err := errors.Join(err, closing); err != nil || closed != 1 {
		t.Fatalf("closed %d: %v", closed, err)
	}
	if again := file("a"); again.Status != Pending {
		t.Errorf("the same call is %s", again.Status)
	}
	if file("b").ID != pending.ID {
		t.Error("the pending request was closed")
	}
}
