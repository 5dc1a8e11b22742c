package console

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/journal"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/control"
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
	Problems []string     `json:"problems,omitempty"`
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
	survey := c.config.Control.Survey(r.Context())
	o := overview{Services: c.serviceRows(v, survey)}
	if v.admin {
		period, _ := time.ParseDuration(r.URL.Query().Get("period")) // the shortest, if there is none
		o.Workers, o.Traffic = c.workerRows(survey), new(c.history.Series(time.Now(), period))
		o.Warnings, o.Problems = c.config.Publisher.LongNames(), survey.Problems()
	}
	return rawjson.Marshal(o), nil
}

func (c *Console) serviceRows(v viewer, survey control.Survey) []serviceRow {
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
		found := survey.Service(name, catalog)
		row := serviceRow{Name: name, Kind: catalog.Kind, State: found.State, Tools: visible[name]}
		if v.admin {
			rules := c.config.Guard.Current()
			row.Error = rules.Redact(name, found.Error) + rules.Stderr(name, catalog)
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

func (c *Console) workerRows(survey control.Survey) (rows []workerRow) {
	if c.config.Jobs == nil {
		return nil
	}
	workers := c.config.Jobs.Registry().Workers()
	for _, r := range survey {
		row := workerRow{Name: r.Worker, State: r.State, Services: []hostedCell{}}
		if i := slices.IndexFunc(workers, func(w *registry.Worker) bool { return w.Name == r.Worker }); i >= 0 {
			row.Version, row.Started = workers[i].Info().Version, workers[i].Info().Started
		}
		for _, name := range slices.Sorted(maps.Keys(r.Services)) {
			row.Services = append(row.Services, hostedCell{name, r.Services[name].State, c.config.Guard.Current().Redact(name, r.Services[name].Error)})
		}
		rows = append(rows, row)
	}
	return rows
}

// logs gives the end of what a service has printed on each of its workers.
func (c *Console) logs(r *http.Request, _ viewer) (json.RawMessage, *httpjson.Failure) {
	logs, err := c.config.Control.Logs(r.Context(), r.URL.Query().Get("service"), map[string]journal.Cursor{}, c.config.Guard.Current().Redact)
	if err != nil {
		return nil, httpjson.Fail(http.StatusNotFound, "not_found", "%.300s", err)
	}
	return rawjson.Object{{Name: "logs", Value: rawjson.Marshal(logs)}}.JSON(), nil
}
