package inventory

// Telemetry says where traces go.
type Telemetry struct {
	// OTLP is the address of a collector that takes OTLP over HTTP.
	OTLP    string            `yaml:"otlp"`
	Headers map[string]string `yaml:"headers" inv:"secret"`
}

func (t *Telemetry) check() error { return checkURL("otlp", t.OTLP) }
