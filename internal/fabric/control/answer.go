// Package control carries an operator's requests to the processes that host
// services: how is each doing, what has it printed, and start it again.
package control

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/toolfab/toolfab/internal/base/journal"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// The names of the requests. Each has no Service, so that a worker which does
// not know the method passes it to none.
const (
	inspect = "inspect"
	readLog = "log"
	restart = "restart"
)

type arguments struct {
	Service   string         `json:"service,omitempty"`
	From      journal.Cursor `json:"from,omitzero"`
	StopFirst bool           `json:"stop_first,omitempty"`
}

// A Process answers for the services that it hosts.
type Process struct {
	Services service.Directory
	Health   func() []service.Check
	Examine  func(ctx context.Context, service string) service.Finding
	ReadLog  func(ctx context.Context, service string, from journal.Cursor) (journal.Excerpt, error)
	Restart  func(ctx context.Context, service string, stopFirst bool) error
}

// An Inspection is how one process is doing. Its texts have met no guardrail.
type Inspection struct {
	Services map[string]Hosted `json:"services"`
	// Problems has each failing part of the process itself.
	Problems map[string]string `json:"problems,omitempty"`
}

// Hosted is one service of an [Inspection].
type Hosted struct {
	service.Finding
	Kind  service.Kind `json:"kind,omitempty"`
	Tools int          `json:"tools"`
}

// Handle answers a [Client].
func (p Process) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	var args arguments
	err := json.Unmarshal(req.Args, &args)
	if err != nil {
		return nil, err
	}
	var value json.RawMessage
	switch req.Name {
	case inspect:
		value = rawjson.Marshal(p.inspect(ctx))
	case readLog:
		var excerpt journal.Excerpt
		excerpt, err = p.ReadLog(ctx, args.Service, args.From)
		value = rawjson.Marshal(excerpt)
	case restart:
		value, err = json.RawMessage("true"), p.Restart(ctx, args.Service, args.StopFirst)
	default:
		err = service.Errorf(service.CodeMethodNotFound, "this worker cannot do that: upgrade its toolfab")
	}
	if err != nil {
		return nil, err
	}
	return &service.Reply{Result: rawjson.Object{{Name: "value", Value: value}}}, nil
}

func (p Process) inspect(ctx context.Context) Inspection {
	found := Inspection{map[string]Hosted{}, map[string]string{}}
	for _, check := range p.Health() {
		if check.Err != nil {
			found.Problems[check.Part] = check.Problem + ": " + check.Err.Error()
		}
	}
	var mu sync.Mutex
	var examining sync.WaitGroup
	for _, name := range p.Services.Names() {
		if s := p.Services.Get(name); s != nil {
			examining.Go(func() {
				hosted := Hosted{p.Examine(ctx, name), s.Catalog().Kind, len(s.Catalog().Tools)}
				mu.Lock()
				defer mu.Unlock()
				found.Services[name] = hosted
			})
		}
	}
	examining.Wait()
	return found
}
