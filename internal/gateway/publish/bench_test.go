package publish_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

const teams, toolsPerTeam = 20, 250

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

type teamService struct{ service.Offer }

func (*teamService) Handle(context.Context, *service.Request) (*service.Reply, error) {
	return service.Text("ran"), nil
}

// publishTeams publishes a service for each team, to the callers for whom a condition holds.
func publishTeams(b *testing.B, when string) *publish.Publisher {
	services := new(service.Set)
	for team := range teams {
		catalog, s := &service.Catalog{State: service.Ready}, new(teamService)
		for i := range toolsPerTeam {
			catalog.Tools = append(catalog.Tools, service.NewTool(service.Definition{
				Name:        fmt.Sprint("get_record_", i),
				Description: fmt.Sprintf("Fetch a record of kind%d from region%d, with its history, its owner and the changes that await review.", i, team),
				InputSchema: []byte(`{"type":"object","properties":{"id":{"type":"string","description":"Which record to use, by the number that a search gave."},` +
					`"fields":{"type":"array","items":{"type":"string"},"description":"The fields to return. All of them if this is left out."},` +
					`"history":{"type":"boolean","description":"Whether to add the earlier versions of the record."}},"required":["id"]}`),
			}))
		}
		s.Publish(catalog)
		services.Put(fmt.Sprint("team", team), s)
	}
	path := filepath.Join(b.TempDir(), "inventory.yaml")
	check(b, os.WriteFile(path, fmt.Appendf(nil, "gateway: {tools: {policy: [{when: %q, action: allow}, {action: reject}]}}", when), 0o600))
	inv, err := inventory.Load(path)
	check(b, err)
	g, err := guard.New(guard.Config{Inventory: inv, Services: services})
	check(b, err)
	p := publish.New(publish.Config{Services: services, Guard: g})
	b.Cleanup(g.Close)
	b.Cleanup(p.Close)
	return p
}

// member is in three quarters of the teams, picked at random.
func member(user int) service.Caller {
	var names []string
	for _, team := range rand.New(rand.NewPCG(1, uint64(user))).Perm(teams)[:teams*3/4] {
		names = append(names, fmt.Sprint("team", team))
	}
	return service.Caller{User: fmt.Sprint("user", user), Claims: fmt.Appendf(nil, `{"level":%d,"teams":%s}`, user+1, rawjson.Marshal(names))}
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkManyUsers reports the memory that publishing 5,000 tools takes once
// 200 users with different claims have listed and searched them, as a multiple
// of what it takes for one. The catalogs themselves count on neither side.
func BenchmarkManyUsers(b *testing.B) {
	for name, when := range map[string]string{"claims": "user.claims.level > 0", "teams": "tool.service in user.claims.teams"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				p := publishTeams(b, when)
				before, one := liveHeap(), 0.0
				for user := range 200 {
					v := p.View(publish.Merged, member(user))
					page, err := v.Page(publish.Tools, false, "")
					check(b, err)
					if hits, _ := v.SearchIndex().Search("history", 1, nil); len(hits) == 0 || page.Size() < 1<<20 {
						b.Fatal("the user sees too little")
					}
					if user == 0 {
						one = liveHeap() - before
					}
				}
				b.ReportMetric((liveHeap()-before)/one, "200/1")
				b.ReportMetric(one/1e6, "MB-for-1")
			}
		})
	}
}
