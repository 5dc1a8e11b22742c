package control

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/service"
)

// A Survey is how every worker is doing, by name. The command status, the tool
// get_status and the console all report from one.
type Survey []Report

// A Report is one worker's part of a [Survey].
type Report struct {
	Worker string
	// State is ready, stopping, unavailable or away.
	State string
	Inspection
}

// Survey asks all workers at once. Of one that does not answer, it has what that last announced.
func (c *Client) Survey(ctx context.Context) Survey {
	if c == nil {
		return nil
	}
	places := c.places("")
	survey := make(Survey, len(places))
	var asking sync.WaitGroup
	for i, p := range places {
		asking.Go(func() { survey[i] = c.report(ctx, p) })
	}
	asking.Wait()
	if c.Workers == nil {
		return survey
	}
	for _, absent := range c.Workers.Absent() {
		r := Report{absent.Name, "away", Inspection{Services: map[string]Hosted{}}}
		for _, name := range absent.Services {
			r.Services[name] = Hosted{Finding: service.Finding{State: service.Down, Error: "the worker is away"}}
		}
		survey = append(survey, r)
	}
	return survey
}

func (c *Client) report(ctx context.Context, p place) Report {
	r := Report{Worker: p.name, State: "ready"}
	var err error
	if r.Inspection, err = ask[Inspection](ctx, c, p, inspect, arguments{}); p.worker == nil {
		return r
	}
	info := p.worker.Info()
	if info.Draining {
		r.State = "stopping"
	} else if err != nil && !errors.Is(err, errOldWorker) {
		r.State, r.Problems = "unavailable", map[string]string{"worker": "it cannot be asked: " + err.Error()}
	}
	// Only announcements show what the worker's credential lets it host.
	hosted := map[string]Hosted{}
	for name, offer := range info.Services {
		found, told := r.Services[name]
		switch {
		case told:
		case offer.State != service.Ready:
			found.Finding = service.Finding{State: offer.State, Error: offer.Error}
		case r.State == "unavailable":
			found.Finding = service.Finding{State: service.Down, Error: "its worker does not answer"}
		default:
			found.State = service.Ready
		}
		hosted[name] = found
	}
	r.Services = hosted
	return r
}

// Names lists the services in order.
func (s Survey) Names() (names []string) {
	for _, r := range s {
		names = slices.AppendSeq(names, maps.Keys(r.Services))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Service unites what the workers say of a service: it is degraded if they
// differ. If none has it, the finding is its catalog's.
func (s Survey) Service(name string, catalog *service.Catalog) service.Finding {
	hosts := slices.DeleteFunc(slices.Clone(s), func(r Report) bool { return r.Services[name].State == "" })
	if len(hosts) == 0 {
		return service.Finding{State: catalog.State, Error: catalog.Error}
	}
	united := hosts[0].Services[name].Finding
	var faults []string
	for _, r := range hosts {
		found := r.Services[name]
		if found.State != united.State {
			united.State = service.Degraded
		}
		if found.State != service.Ready {
			faults = append(faults, strings.TrimSuffix(string(found.State)+" on "+r.Worker+": "+found.Error, ": "))
		}
	}
	if len(hosts) > 1 {
		united.Error = strings.Join(faults, "; ")
	}
	if united.State == service.Ready {
		united.Error = catalog.Error // the last failure, from which it has recovered
	}
	return united
}

// Problems lists the failing parts of the workers themselves.
func (s Survey) Problems() (problems []string) {
	for _, r := range s {
		for _, part := range slices.Sorted(maps.Keys(r.Problems)) {
			problems = append(problems, strings.TrimPrefix(r.Worker+": ", ": ")+r.Problems[part])
		}
	}
	return problems
}
