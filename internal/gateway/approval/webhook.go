package approval

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	webhookTimeout = 10 * time.Second
	webhookTries   = 3
)

// An announcement has the text that chat services show, then the request.
type announcement struct {
	Text string `json:"text"`
	Info
}

// announce posts a new request to the webhook, without its arguments.
func (d *Desk) announce(webhook string, r Info) {
	if webhook == "" {
		return
	}
	r.Arguments, r.Answers, r.Defaults, r.Preview, r.Hosts = nil, nil, nil, nil, nil
	text := fmt.Sprintf("%s asks to call %s of %s. To agree: toolfab approval approve %s", r.User, r.Tool, r.Service, r.ID)
	// Chat services read these as links and mentions.
	text = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text)
	body := rawjson.Marshal(announcement{text, r})
	d.background(func() {
		err := post(d.ctx, webhook, body)
		backoff := service.Backoff{First: time.Second, Longest: 2 * time.Second}
		for try := 1; err != nil && try < webhookTries && backoff.Sleep(d.ctx) == nil; try++ {
			err = post(d.ctx, webhook, body)
		}
		if err != nil {
			d.log.Warn("gateway.approval.webhook failed; toolfab approval list still shows the call", "id", r.ID, "error", err)
		}
	})
}

func post(ctx context.Context, webhook string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, webhookTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, webhook, bytes.NewReader(body))
	if err != nil {
		return errors.New("it is no URL")
	}
	req.Header.Set("Content-Type", "application/json")
	req.Close = true
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Do(req)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err // the URL is a secret
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("it answered with status %d", resp.StatusCode)
	}
	return nil
}
