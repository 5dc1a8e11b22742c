package approval

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	previewTimeout = 20 * time.Second
	// previewOverdue is when a preview that is still running has lost its gateway.
	previewOverdue = previewTimeout + 2*writeTimeout
	// maxPreview bounds the stored text, in bytes.
	maxPreview = 32 << 10
)

// A Preview is the dry run of a held call.
type Preview struct {
	// Arguments are the rule's, which were laid over the caller's.
	Arguments json.RawMessage `json:"arguments"`
	// Text is the result after the result guardrails, or else why it Failed.
	Text      string `json:"text"`
	Failed    bool   `json:"failed,omitempty"`
	Truncated bool   `json:"truncated,omitempty"`
	// Running keeps the request from the approvers, for now.
	Running bool `json:"running,omitempty"`
}

func (r *Request) previewing() bool { return r.Preview != nil && r.Preview.Running }

// startPreview runs a new request's preview, and then announces the request. The
// caller does not wait for it, and it goes on if the caller leaves.
func (d *Desk) startPreview(ctx context.Context, req *service.Request, r *Request, webhook string) {
	ctx = context.WithoutCancel(ctx)
	held, call, filed := *req, *req.Call, *r // the waiting call goes on to change them
	held.Call = &call
	d.background(func() {
		if now := d.storePreview(ctx, &filed, d.preview(ctx, &held, &filed)); now.open() {
			d.announce(webhook, now.Info)
		}
	})
}

func (d *Desk) preview(ctx context.Context, req *service.Request, r *Request) Preview {
	running, cancel := context.WithTimeout(ctx, d.previewTimeout)
	defer cancel()
	defer context.AfterFunc(d.ctx, cancel)()
	p := Preview{Arguments: r.Preview.Arguments}
	switch reply, err := d.dryRun(running, req, r); {
	case err != nil && errors.Is(running.Err(), context.DeadlineExceeded):
		p.Failed, p.Text = true, fmt.Sprintf("it took over %v", d.previewTimeout)
	case err != nil:
		p.Failed, p.Text = true, err.Error()
	default:
		p.Failed, p.Text = reply.Failed(), cmp.Or(reply.Text(), string(reply.Result.Get("structuredContent")))
	}
	return p
}

// storePreview returns the request as it is then, or as it was if the broker fails.
func (d *Desk) storePreview(ctx context.Context, r *Request, p Preview) *Request {
	const longestEscape = len(`\u0000`)
	room := (int(d.broker.Conn().MaxPayload()) - recordRoom - len(rawjson.Marshal(r))) / longestEscape
	if most := max(min(maxPreview, room), 0); len(p.Text) > most {
		p.Text, p.Truncated = strings.ToValidUTF8(p.Text[:most], ""), true
	}
	storing, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	now, err := d.update(storing, r.ID, func(r *Request) error {
		if r.Closed {
			return errUnchanged
		}
		r.Preview = &p
		return nil
	})
	if err != nil {
		d.log.Warn("a preview cannot be stored, so approvers will see it as failed", "id", r.ID, "error", err)
		return r
	}
	return now
}

// dryRun passes the chain a call by the same caller, to the same tool under the same rules.
func (d *Desk) dryRun(ctx context.Context, req *service.Request, r *Request) (*service.Reply, error) {
	tool := req.Call.Tool
	if tool == nil || req.Method != service.CallTool {
		return nil, errors.New("it was not run: only a tool has a preview")
	}
	// A tool that ignored the rule's arguments would do the real thing.
	args, err := guardrail.Overlay(req.Args, r.Preview.Arguments)
	if err = cmp.Or(guardrail.Declared(schema.NewOutline(tool.InputSchema()), r.Preview.Arguments), err); err != nil {
		return nil, fmt.Errorf("it was not run: %w", err)
	}
	c := &service.Call{Target: req.Call.Target, Parent: req.Call.Parent, Approval: r.ID, Preview: true, Hosts: r.Hosts, Workers: r.Workers}
	c.Exact = true
	return d.Chain(ctx, &service.Request{Method: req.Method, Service: req.Service, Name: req.Name, Args: args, Caller: req.Caller, Call: c})
}
