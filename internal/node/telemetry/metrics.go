// Package telemetry measures requests, as middleware: Prometheus metrics and
// OpenTelemetry traces. Neither holds arguments, results or error texts.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/fabric/control"
	"github.com/toolfab/toolfab/internal/service"
)

// Metrics counts a gateway's requests, and serves the counts over HTTP.
type Metrics struct {
	services service.Directory
	hits     *limit.Hits
	health   func() []service.Check
	survey   func(context.Context) control.Survey
	set      *metrics.Set
	open     atomic.Int64

	mu     sync.RWMutex
	series map[labels]*metrics.PrometheusHistogram
}

// Labels name only services that exist, so their number is bounded.
type labels struct {
	service string
	method  service.Method
	outcome string
}

// NewMetrics makes the metrics of a gateway to the given services.
func NewMetrics(services service.Directory, hits *limit.Hits, health func() []service.Check, survey func(context.Context) control.Survey) *Metrics {
	return &Metrics{services: services, hits: hits, health: health, survey: survey, set: metrics.NewSet(), series: map[labels]*metrics.PrometheusHistogram{}}
}

// Count adds a counter that is kept elsewhere.
func (m *Metrics) Count(name string, value func() uint64) {
	m.set.NewGauge(name, func() float64 { return float64(value()) })
}

// Wrap is the [service.Middleware] that measures each round of a request.
func (m *Metrics) Wrap(next service.Handler) service.Handler {
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		if req.Method == service.Subscribe {
			return next(ctx, req)
		}
		m.open.Add(1)
		defer m.open.Add(-1)
		began := time.Now()
		reply, err := next(ctx, req)
		m.histogram(labels{req.Service, req.Method, outcome(reply, err)}).UpdateDuration(began)
		return reply, err
	}
}

func (m *Metrics) histogram(l labels) *metrics.PrometheusHistogram {
	m.mu.RLock()
	h := m.series[l]
	m.mu.RUnlock()
	if h != nil {
		return h
	}
	name := fmt.Sprintf("toolfab_request_duration_seconds{service=%q,method=%q,outcome=%q}", l.service, l.method, l.outcome)
	h = m.set.GetOrCreatePrometheusHistogramExt(name, []float64{.001, .005, .025, .1, .25, 1, 2.5, 10, 60, 600})
	m.mu.Lock()
	defer m.mu.Unlock()
	m.series[l] = h
	return h
}

func outcome(reply *service.Reply, err error) string {
	switch {
	case errors.Is(err, service.ErrHidden), err != nil && service.AsError(err).Code == service.CodeRefused:
		return "refused"
	case errors.Is(err, context.Canceled):
		return "cancelled"
	case err != nil && service.AsError(err).Code == service.CodeTimeout:
		return "timeout"
	case err != nil:
		return "error"
	case reply.Refusal != "":
		return "refused"
	case reply.Task != nil:
		return "task"
	case reply.NeedsInput():
		return "input_required"
	case reply.Failed():
		return "tool_error"
	}
	return "ok"
}

// ServeHTTP writes the Prometheus text format.
func (m *Metrics) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	survey := m.survey(r.Context())
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	fmt.Fprintln(w, "# TYPE toolfab_request_duration_seconds histogram")
	m.set.WritePrometheus(w)
	fmt.Fprintf(w, "# TYPE toolfab_requests_open gauge\ntoolfab_requests_open %d\n", m.open.Load())
	catalogs := m.catalogs(survey)
	gauge(w, "toolfab_service_tools", catalogs, func(_ string, c *service.Catalog) int { return len(c.Tools) })
	gauge(w, "toolfab_service_up", catalogs, func(svc string, c *service.Catalog) int {
		if c.State == service.Ready && survey.Service(svc, c).State != service.Down {
			return 1
		}
		return 0
	})
	fmt.Fprintln(w, "# TYPE toolfab_healthy gauge")
	for _, check := range m.health() {
		healthy := 1
		if check.Err != nil {
			healthy = 0
		}
		fmt.Fprintf(w, "toolfab_healthy{part=%q} %d\n", check.Part, healthy)
	}
	fmt.Fprintln(w, "# TYPE toolfab_limit_hits_total counter")
	hits := m.hits.Counts()
	for _, name := range slices.Sorted(maps.Keys(hits)) {
		fmt.Fprintf(w, "toolfab_limit_hits_total{limit=%q} %d\n", name, hits[name])
	}
	metrics.WriteProcessMetrics(w)
}

// catalogs has every service by name, including those whose workers are all away.
func (m *Metrics) catalogs(survey control.Survey) map[string]*service.Catalog {
	catalogs := map[string]*service.Catalog{}
	for _, svc := range append(survey.Names(), m.services.Names()...) {
		catalogs[svc] = &service.Catalog{State: service.Down}
		if s := m.services.Get(svc); s != nil {
			catalogs[svc] = s.Catalog()
		}
	}
	return catalogs
}

func gauge(w http.ResponseWriter, name string, catalogs map[string]*service.Catalog, value func(string, *service.Catalog) int) {
	fmt.Fprintf(w, "# TYPE %s gauge\n", name)
	for _, svc := range slices.Sorted(maps.Keys(catalogs)) {
		fmt.Fprintf(w, "%s{service=%q} %d\n", name, svc, value(svc, catalogs[svc]))
	}
}
