package telemetry

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// An exporter speaks OTLP over HTTP in its JSON form. OpenTelemetry's own
// exporter links gRPC and protobuf, whose start-up every command would pay for.
type exporter struct {
	url    string
	header http.Header
	client *http.Client
	log    *slog.Logger
}

func newExporter(endpoint string, headers map[string]string, log *slog.Logger) *exporter {
	e := &exporter{url: endpoint, header: http.Header{"Content-Type": {"application/json"}}, log: log, client: &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment},
		Timeout:       10 * time.Second,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for pair := range strings.SplitSeq(os.Getenv("OTEL_EXPORTER_OTLP_HEADERS"), ",") {
		name, escaped, _ := strings.Cut(pair, "=")
		if value, _ := url.PathUnescape(escaped); value != "" {
			e.header.Set(strings.TrimSpace(name), value)
		}
	}
	for name, value := range headers {
		e.header.Set(name, value)
	}
	return e
}

type (
	otlpRequest struct {
		ResourceSpans [1]struct {
			Resource struct {
				Attributes []otlpAttribute `json:"attributes"`
			} `json:"resource"`
			ScopeSpans [1]struct {
				Spans []otlpSpan `json:"spans"`
			} `json:"scopeSpans"`
		} `json:"resourceSpans"`
	}
	otlpSpan struct {
		TraceID    string          `json:"traceId"`
		SpanID     string          `json:"spanId"`
		ParentID   string          `json:"parentSpanId,omitempty"`
		Name       string          `json:"name"`
		Kind       int             `json:"kind"`
		Start      int64           `json:"startTimeUnixNano,string"`
		End        int64           `json:"endTimeUnixNano,string"`
		Attributes []otlpAttribute `json:"attributes"`
		Status     struct {
			Code int `json:"code,omitempty"`
		} `json:"status"`
	}
	otlpAttribute struct {
		Key   string `json:"key"`
		Value struct {
			Text string `json:"stringValue"`
		} `json:"value"`
	}
)

func encodeAttributes(pairs []attribute.KeyValue) []otlpAttribute {
	out := make([]otlpAttribute, len(pairs))
	for i, pair := range pairs {
		out[i].Key, out[i].Value.Text = string(pair.Key), pair.Value.AsString()
	}
	return out
}

func encode(spans []sdk.ReadOnlySpan) []byte {
	var request otlpRequest
	batch := &request.ResourceSpans[0]
	for _, s := range spans {
		span := otlpSpan{
			TraceID: s.SpanContext().TraceID().String(), SpanID: s.SpanContext().SpanID().String(), Name: s.Name(), Kind: int(s.SpanKind()),
			Start: s.StartTime().UnixNano(), End: s.EndTime().UnixNano(), Attributes: encodeAttributes(s.Attributes()),
		}
		if s.Parent().IsValid() {
			span.ParentID = s.Parent().SpanID().String()
		}
		if s.Status().Code == codes.Error {
			span.Status.Code = 2 // OTLP numbers them differently
		}
		batch.ScopeSpans[0].Spans = append(batch.ScopeSpans[0].Spans, span)
	}
	attributes := spans[0].Resource().Attributes()
	if name, _ := spans[0].Resource().Set().Value("service.name"); strings.HasPrefix(name.AsString(), "unknown_service") { // the SDK's default
		attributes = append(attributes, attribute.String("service.name", "toolfab"))
	}
	resource := attribute.NewSet(attributes...)
	batch.Resource.Attributes = encodeAttributes(resource.ToSlice())
	return rawjson.Marshal(request)
}

// ExportSpans logs a failure itself, since the SDK would print it unstructured.
func (e *exporter) ExportSpans(ctx context.Context, spans []sdk.ReadOnlySpan) error {
	if len(spans) > 0 {
		if err := e.post(ctx, encode(spans)); err != nil {
			e.log.Warn("dropped spans: check telemetry.otlp", "spans", len(spans), "error", err)
		}
	}
	return nil
}

func (e *exporter) post(ctx context.Context, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, e.url, bytes.NewReader(body))
	if err != nil {
		return errors.New("the collector's address is no URL")
	}
	req.Header = e.header
	resp, err := e.client.Do(req)
	if err != nil {
		return errors.Unwrap(err) // less the URL, which may hold a key
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return errors.New(resp.Status)
	}
	return nil
}

func (e *exporter) Shutdown(context.Context) error {
	e.client.CloseIdleConnections()
	return nil
}
