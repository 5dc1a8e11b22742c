package console

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/service"
)

// Only admins get workers, traffic, warnings and errors, which may quote a server.
type overview struct {
	Services []serviceRow `json:"services"`
	Workers  []workerRow  `json:"workers,omitempty"`
	Traffic  *Series      `json:"traffic,omitempty"`
	Warnings []string     `json:"warnings,omitempty"`
}

type serviceRow struct {
	Name    string        `json:"name"`
	Kind    service.Kind  `json:"kind,omitempty"`
	State   service.State `json:"state"`
	Tools   int           `json:"tools"`
	Workers []string      `json:"workers,omitempty"`
	Error   string        `json:"error,omitempty"`
	// Differences say how its workers' definitions differ, other than by an enum.
	Differences []string `json:"differences,omitempty"`
}

type workerRow struct {
	Name     string       `json:"name"`
	State    string       `json:"state"`
	Version  string       `json:"version"`
	Started  time.Time    `json:"started,omitzero"`
	Services []hostedCell `json:"services"`
}

type hostedCell struct {
	Name  string        `json:"name"`
	State service.State `json:"state"`
	Error string        `json:"error,omitempty"`
}

func (c *Console) overview(r *http.Request, v viewer) (json.RawMessage, *httpjson.Failure) {
	o := overview{Services: c.serviceRows(v)}
	if v.admin {
		period, _ := time.ParseDuration(r.URL.Query().Get("period")) // the shortest, if there is none
		o.Workers, o.Traffic = c.workerRows(), new(c.history.Series(time.Now(), period))
		o.Warnings = c.config.Publisher.LongNames()
	}
	return rawjson.Marshal(o), nil
}

func (c *Console) serviceRows(v viewer) []serviceRow {
	visible := map[string]int{}
	for _, e := range c.config.Publisher.View(publish.Merged, v.Caller).Entries(publish.Tools) {
		visible[e.Service]++
	}
	rows := []serviceRow{}
	for _, name := range c.config.Services.Names() {
		svc := c.config.Services.Get(name)
		if svc == nil {
			continue
		}
		catalog := svc.Catalog()
		row := serviceRow{Name: name, Kind: catalog.Kind, State: catalog.State, Tools: visible[name]}
		if v.admin {
			rules := c.config.Guard.Current()
			row.Error = rules.Redact(name, catalog.Error) + rules.Stderr(name, catalog)
			if sites, ok := svc.(interface{ Differences() []string }); ok {
				row.Differences = sites.Differences()
			}
			if c.config.Jobs != nil {
				row.Workers = registry.Names(c.config.Jobs.Registry().Hosts(name))
			}
		}
		if v.admin || row.Tools > 0 || (len(catalog.Tools) == 0 && c.config.Publisher.Sees(v.Caller, name)) {
			rows = append(rows, row)
		}
	}
	return rows
}

func (c *Console) workerRows() (rows []workerRow) {
	if c.config.Jobs == nil {
		return nil
	}
	for _, w := range c.config.Jobs.Registry().Workers() {
		info := w.Info()
		row := workerRow{Name: w.Name, State: "ready", Version: info.Version, Started: info.Started, Services: []hostedCell{}}
		if info.Draining {
			row.State = "stopping"
		} else if !w.Available() {
			row.State = "unavailable"
		}
		for _, name := range slices.Sorted(maps.Keys(info.Services)) {
			row.Services = append(row.Services, hostedCell{name, info.Services[name].State, c.config.Guard.Current().Redact(name, info.Services[name].Error)})
		}
		rows = append(rows, row)
	}
	for _, absent := range c.config.Jobs.Registry().Absent() {
		row := workerRow{Name: absent.Name, State: "away", Services: []hostedCell{}}
		for _, name := range absent.Services {
			row.Services = append(row.Services, hostedCell{Name: name, State: service.Down})
		}
		rows = append(rows, row)
	}
	return rows
}
