package registry

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/base/hosts"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A call to a devices service is divided, counted and joined here, be it a plain
// call or a job.

// A Holder is a site that has a host.
type Holder struct {
	// Site is its index.
	Site    int
	address string
}

// Holders lists, for each of the hosts, the sites that have it. Sites may give
// one name to different devices, so those whose entry the filter selects come
// before all others, and then stand alone.
func (sites Sites) Holders(args json.RawMessage, names []string) map[string][]Holder {
	filter, _ := hosts.ParseFilter(args) // the hosts have been selected already
	matching, other := map[string][]Holder{}, map[string][]Holder{}
	for i, s := range sites {
		if s.Catalog == nil {
			continue
		}
		for _, h := range s.Catalog.Hosts {
			if filter.Match(h) {
				matching[h.Name] = append(matching[h.Name], Holder{i, h.Address})
			} else {
				other[h.Name] = append(other[h.Name], Holder{i, h.Address})
			}
		}
	}
	holders := make(map[string][]Holder, len(names))
	for _, name := range names {
		if holders[name] = matching[name]; holders[name] == nil {
			holders[name] = other[name]
		}
	}
	return holders
}

// Divide gives each host to exactly one site: the first that has it and can take
// a call. Every caller chooses alike, so a device's connection is used again.
// A name that stands for different devices goes to none, as either may be the wrong one.
func (sites Sites) Divide(args json.RawMessage, names []string) []service.Share {
	rank := func(i int) int {
		switch s := sites[i]; {
		case s.Away != "":
			return 2
		case !s.Worker.Available():
			return 1
		}
		return 0
	}
	shares := make([]service.Share, len(sites)+1)
	for i, s := range sites {
		if shares[i].Worker, shares[i].Away = s.Name, s.Away; s.Away == "" {
			shares[i].Instance = s.Worker.Instance
		}
	}
	holders, reasons := sites.Holders(args, names), map[string]bool{}
	for _, name := range names {
		i := len(sites)
		switch held := holders[name]; {
		case held == nil:
			reasons["no worker that may run the call has this host now"] = true
		case slices.ContainsFunc(held, func(h Holder) bool { return h.address != held[0].address }):
			reasons["one worker has another address for this name than the next, so nothing was sent: rename one of the hosts, or add a filter that only one passes"] = true
		default:
			i = slices.MinFunc(held, func(a, b Holder) int { return rank(a.Site) - rank(b.Site) }).Site
		}
		shares[i].Hosts = append(shares[i].Hosts, name)
	}
	shares[len(sites)].Away = strings.Join(slices.Sorted(maps.Keys(reasons)), ", or ")
	return slices.DeleteFunc(shares, func(s service.Share) bool { return s.Hosts == nil })
}

// Unheard has a share with no hosts for each site whose hosts are not known, as
// the filter may select some of them. A list of names that were all found cannot.
func (sites Sites) Unheard(args json.RawMessage, selected []string) (shares []service.Share) {
	if hosts.OnlyAmong(args, selected) {
		return nil
	}
	for _, s := range sites {
		if s.Away != "" && (s.Catalog == nil || s.Catalog.State != service.Ready) {
			shares = append(shares, service.Share{Worker: s.Name, Away: s.Away + ", and its hosts are not known"})
		}
	}
	return shares
}

// Join makes one result of the outcomes of a call's shares.
func Join(shares []service.Share, outcomes []Outcome) *service.Reply {
	var parts []service.HostShare
	var unheard []string
	for i, share := range shares {
		part := service.HostShare{Hosts: share.Hosts, Reply: outcomes[i].Reply}
		if failure := outcomes[i].Err; failure != nil {
			part.Err = errors.New(failure.Message)
			if !strings.Contains(failure.Message, "worker "+share.Worker) {
				part.Err = fmt.Errorf("worker %s: %s", share.Worker, failure.Message)
			}
		}
		if share.Hosts == nil {
			unheard = append(unheard, cmp.Or(share.Away, "worker "+share.Worker+" gave no result"))
		} else {
			parts = append(parts, part)
		}
	}
	reply := service.MergeHosts(parts)
	if len(parts) == 1 && parts[0].Reply != nil {
		reply = new(*parts[0].Reply)
	}
	if unheard != nil && reply.Refusal == "" {
		note, _ := rawjson.Elements(service.Text("Some hosts may be missing: " + strings.Join(unheard, "; ") + ".").Result.Get("content"))
		rest, _ := rawjson.Elements(reply.Result.Get("content"))
		reply.Result = reply.Result.With("content", rawjson.Array(append(note, rest...)...)).With("isError", json.RawMessage("true"))
	}
	return reply
}

// A Tally adds up the progress of a call's shares, which each count their hosts.
// It is safe for concurrent use.
type Tally struct {
	mu          sync.Mutex
	done, total int
}

// NewTally starts the count of a call to so many hosts.
func NewTally(total int) *Tally { return &Tally{total: total} }

// Share returns the sink for the notices of a share of so many hosts, which
// passes them on, and a function that counts all of these hosts as done.
func (t *Tally) Share(size int, notify func(service.Notice)) (sink func(service.Notice), finish func()) {
	counted := 0
	count := func(done int, message string) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if done = min(done, size); done > counted { // progress must grow
			t.done, counted = t.done+done-counted, done
			notify(service.NewProgress(float64(t.done), float64(t.total), message))
		}
	}
	return func(n service.Notice) {
		if n.Method != service.Progress {
			notify(n)
			return
		}
		done, _ := strconv.ParseFloat(string(n.Params.Get("progress")), 64)
		count(int(done), n.Params.Text("message"))
	}, func() { count(size, "") }
}
