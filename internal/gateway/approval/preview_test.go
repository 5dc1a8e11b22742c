package approval

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

func TestASlowPreviewHoldsUpOnlyTheApprovers(t *testing.T) {
	t.Parallel()
	announced, finish := make(chan struct{}, 2), make(chan struct{})
	webhook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { announced <- struct{}{} }))
	defer webhook.Close()
	d, lee := newDesk(t), service.Caller{User: "lee"}
	d.previewTimeout = time.Millisecond
	d.Chain = func(ctx context.Context, _ *service.Request) (*service.Reply, error) {
		<-ctx.Done()
		select {
		case <-finish:
		case <-t.Context().Done():
		}
		return nil, ctx.Err()
	}
	tool, err := service.ParseTool([]byte(`{"name":"cfg","inputSchema":{"type":"object","properties":{"dry_run":{"type":"boolean"}}}}`))
	if err != nil {
		t.Fatal(err)
	}
	req := &service.Request{Call: new(service.Call), Method: service.CallTool, Name: "cfg", Args: []byte("{}"), Caller: service.Caller{User: "alice"}}
	req.Call.Tool = tool
	hold := &service.Hold{Approvers: []string{"lee"}, Expire: time.Hour, Preview: []byte(`{"dry_run":true}`), Webhook: webhook.URL}
	r, _, err := d.File(t.Context(), req, hold, nil)
	if err != nil {
		t.Fatal(err)
	}
	if reply, err := d.Wait(t.Context(), req, r.ID, time.Now(), nil); err != nil || !strings.Contains(reply.Text(), "still awaits approval") {
		t.Fatalf("got %v, %v", reply, err)
	}
	if list, err := d.Pending(t.Context(), lee); err != nil || len(list)+len(announced) > 0 {
		t.Errorf("during the preview, approvers got %v and %d posts, %v", list, len(announced), err)
	}

	close(finish)
	<-announced
	list, err := d.Pending(t.Context(), lee)
	if err != nil || len(list) != 1 || !list[0].Preview.Failed || list[0].Preview.Text != "it took over 1ms" {
		t.Fatalf("got %+v, %v", list, err)
	}

	hold.Approvers = []string{"max"}
	if again, _, err := d.File(t.Context(), req, hold, nil); err != nil || again.ID != r.ID || !strings.HasSuffix(again.Waiting(), "by max") {
		t.Fatalf("with other approvers, the call got %+v, %v", again, err)
	}
	<-announced
}
