package inventory

// Gateway says how services are published.
type Gateway struct {
	Listen    string `yaml:"listen"`
	PublicURL string `yaml:"public_url"`
	TLS       *TLS   `yaml:"tls"`
	// Origins are the web pages, besides its own, that may call the gateway.
	Origins []string `yaml:"origins"`
	Naming  string   `yaml:"naming"`
	MaxName int      `yaml:"max_name"`
}
