package service_test

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

func request(user string) *service.Request {
	return &service.Request{Name: "t", Caller: service.Caller{User: user}, Capabilities: json.RawMessage(`{"elicitation":{}}`)}
}

func repeatAnswer(ctx context.Context, _ *service.Request, ask service.Ask) (*service.Reply, error) {
	answer, err := ask(ctx, service.Question{Method: service.Elicit})
	return service.Structured(answer), err
}

func resume(t *testing.T, lot *service.Lot, user string, asked *service.Reply, answer string) (*service.Reply, error) {
	req := request(user)
	req.State = asked.State
	for key := range asked.Questions {
		if answer != "" {
			req.Answers = rawjson.Object{{Name: key, Value: json.RawMessage(answer)}}
		}
	}
	return lot.Handle(t.Context(), req, nil)
}

func TestOnlyItsCallerResumesACallAndOnlyOnce(t *testing.T) {
	var lot service.Lot
	asked, _ := lot.Handle(t.Context(), request("ann"), repeatAnswer)
	if _, err := resume(t, &lot, "bob", asked, "1"); err == nil {
		t.Error("another user answered")
	}
	asked, err := resume(t, &lot, "ann", asked, "")
	if err != nil || !asked.NeedsInput() {
		t.Fatalf("with no answer: %v, %v", asked, err)
	}
	if reply, err := resume(t, &lot, "ann", asked, "2"); err != nil || reply.Text() != "2" {
		t.Errorf("got %v, %v", reply, err)
	}
	if _, err := resume(t, &lot, "ann", asked, "3"); err == nil {
		t.Error("answered twice")
	}
}

// The bubble also fails if the parked goroutine is left behind.
func TestUnansweredCallEndsAtItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lot service.Lot
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		asked, _ := lot.Handle(ctx, request(""), repeatAnswer)
		cancel()
		time.Sleep(2 * time.Minute)
		if _, err := resume(t, &lot, "", asked, "1"); err == nil {
			t.Error("answered after the deadline")
		}
	})
}

func TestCallerWithoutTheCapabilityIsNotAsked(t *testing.T) {
	var lot service.Lot
	if _, err := lot.Handle(t.Context(), &service.Request{}, repeatAnswer); !errors.Is(err, service.ErrCannotAsk) {
		t.Error(err)
	}
}
