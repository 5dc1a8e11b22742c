package inventory

import "time"

// Broker says which NATS server to embed or join.
type Broker struct {
	Listen      string             `yaml:"listen"`
	URL         []string           `yaml:"url"`
	Token       string             `yaml:"token" inv:"secret"`
	Credentials string             `yaml:"credentials" inv:"path,private"`
	TLS         *TLS               `yaml:"tls"`
	Workers     []WorkerCredential `yaml:"workers"`
	// Sync makes the embedded broker flush each write to disk before it
	// acknowledges it, so that a power loss loses nothing.
	Sync bool `yaml:"sync"`
	// Domain is the JetStream domain that has the stores, for a connection to a leaf node.
	Domain string `yaml:"domain" inv:"filled"`
	// Replicas is the number of copies that a cluster stores. Zero means three.
	Replicas int `yaml:"replicas"`
}

// TLS names the files for one end of a TLS connection.
type TLS struct {
	Cert string `yaml:"cert" inv:"path"`
	Key  string `yaml:"key" inv:"path,private"`
	CA   string `yaml:"ca" inv:"path"`
}

// A WorkerCredential lets one worker host the named services, and no more.
type WorkerCredential struct {
	Name     string   `yaml:"name"`
	Token    string   `yaml:"token" inv:"secret"`
	Services []string `yaml:"services"`
}

// Worker sets how this process hosts its services.
type Worker struct {
	MaxCalls int           `yaml:"max_calls"`
	Drain    time.Duration `yaml:"drain"`
}

func (w *Worker) check() error {
	if w.MaxCalls < 1 {
		return fault("max_calls", "must be at least 1")
	}
	return nil
}

// Jobs sets how jobs are stored.
type Jobs struct {
	Keep time.Duration `yaml:"keep"`
	// MaxSize is for all of them together.
	MaxSize Size `yaml:"max_size" inv:"positive"`
}

func (j *Jobs) check() error {
	if j.Keep < time.Second {
		return fault("keep", "must be at least 1s, and longer than any job's timeout")
	}
	return nil
}
