package registry_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/service"
)

func TestMarkupCrossesUnescaped(t *testing.T) {
	const odd = "{\"z\":\"<a> & \u2028 \\u003c\",\"a\":1.0}"
	svc := newStub(func(_ context.Context, req *service.Request) (*service.Reply, error) {
		req.Notify(service.Notice{Method: service.Log, Params: rawjson.Object{{Name: "data", Value: json.RawMessage(odd)}}})
		return &service.Reply{State: "s", Questions: map[string]service.Question{"q": {Method: service.Elicit, Params: json.RawMessage(odd)}}}, nil
	})
	own := svc.Catalog().Tools[0]
	own.Def = own.Def.With("inputSchema", json.RawMessage(odd))
	l, local := newLab(t), new(service.Set)
	local.Put("net", svc)
	l.host(l.inventory("edge", "side-door"), svc)

	far := l.Get("net").Catalog().Tool("cli")
	if got := far.Def.JSON(); string(got) != string(own.Def.JSON()) || !new(guard.Lock).Updated(local).Accepts("net", far) {
		t.Errorf("the definition is %s", got)
	}
	var logged string
	reply := must(l.call(t.Context(), service.Request{Sink: func(n service.Notice) { logged = string(n.Params.Get("data")) }}))
	if asked := string(reply.Questions["q"].Params); logged != odd || asked != odd {
		t.Errorf("it logged %s and asked %s", logged, asked)
	}
}

func TestTheRequestLimitIsExact(t *testing.T) {
	l := newLab(t)
	inv := l.inventory("edge", "side-door")
	inv.Limits.Request = 1000
	l.host(inv, saying("ran"))
	for size, want := range map[int]int{1000: 0, 1001: service.CodeInvalidRequest} {
		args := `{"a":"` + strings.Repeat("x", size-8) + `"}`
		if _, err := l.call(t.Context(), service.Request{Args: []byte(args)}); code(err) != want {
			t.Errorf("%d bytes: got %v", size, err)
		}
	}
}
