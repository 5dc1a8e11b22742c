package registry_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/toolfab/toolfab/internal/base/hosts"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// A campus is sites of devices, which note each host that they are asked for.
type campus struct {
	mu    sync.Mutex
	asked []string
}

// site fails every call with the error, unless that is nil.
func (c *campus) site(name string, failure error, devices ...hosts.Host) *stub {
	s := newStub(func(_ context.Context, req *service.Request) (*service.Reply, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		results := map[string]rawjson.Object{}
		for i, host := range req.Hosts {
			c.asked, results[host] = append(c.asked, host+"@"+name), rawjson.Object{{Name: "at", Value: rawjson.Quote(name)}}
			if failure == nil {
				req.Notify(service.NewProgress(float64(i+1), float64(len(req.Hosts)), host))
			}
		}
		return service.ByHost(results), failure
	})
	s.Publish(&service.Catalog{State: service.Ready, Kind: service.Devices, Tools: s.Catalog().Tools, Hosts: devices})
	return s
}

func TestAHostMovesToAnotherSiteOnlyIfItCertainlyDidNotRun(t *testing.T) {
	l, c := newLab(t), new(campus)
	named := func(names ...string) (list []hosts.Host) {
		for _, name := range names {
			list = append(list, hosts.Host{Name: name, Groups: []string{"core"}})
		}
		return list
	}
	l.host(l.inventory("a", "sesame"), c.site("a", service.Errorf(service.CodeUnavailable, "busy"), named("r1", "r2")...))
	l.host(l.inventory("b", "sesame"), c.site("b", service.ErrUnanswered, named("r3")...))
	l.host(l.inventory("c", "sesame"), c.site("c", nil, append(named("r1", "r3"), hosts.Host{Name: "r4"})...))
	l.host(l.inventory("edge", "side-door"), c.site("edge", nil, named("r4")...))

	var progress []string
	reply := must(l.call(t.Context(), service.Request{
		Args: []byte(`{"FG":"core"}`), Hosts: []string{"r1", "r2", "r3", "r4", "r5"}, Meta: rawjson.Object{{Name: "progressToken", Value: []byte("1")}},
		Sink: func(n service.Notice) {
			progress = append(progress, fmt.Sprintf("%s/%s", n.Params.Get("progress"), n.Params.Get("total")))
		},
	}))
	want := `{"r1":{"at":"c"},"r2":{"error":"worker a: busy"},"r3":{"error":"worker b: ` + service.ErrUnanswered.Message + `"},"r4":{"at":"edge"},` +
		`"r5":{"error":"no worker that may run the call has this host now"}}`
	if string(reply.Value()) != want || !reply.Failed() {
		t.Errorf("got %s", reply.Value())
	}
	slices.Sort(c.asked)
	if got := strings.Join(c.asked, " "); got != "r1@a r1@c r2@a r3@b r4@edge" {
		t.Errorf("the sites were asked for %s", got)
	}
	if got := strings.Join(progress, " "); got != "1/5 2/5 3/5 4/5 5/5" {
		t.Errorf("the progress was %s", got)
	}
}

func TestAFailureDoesNotRepeatItsResult(t *testing.T) {
	reply := service.ByHost(map[string]rawjson.Object{"r1": {}, "r2": service.HostFailed("no route")})
	view := registry.NewOutcome(reply, nil).View()
	if got, want := fmt.Sprintf("%q %s", view.Errors, view.Result), `["1 of 2 hosts failed:\nr2: no route"] {"r1":{},"r2":{"error":"no route"}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
