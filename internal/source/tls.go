package source

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/inventory"
)

// clientTLS is nil for a service with no tls key. It reads the certificate for
// each handshake, so that a renewed one needs no restart.
func clientTLS(files *inventory.ClientTLS) (*tls.Config, error) {
	if files == nil {
		return nil, nil
	}
	config := new(tls.Config)
	if files.CA != "" {
		text, err := textfile.Read(files.CA, textfile.Limit)
		if err != nil {
			return nil, fmt.Errorf("tls.ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("tls.ca: %s holds no certificate in PEM form", files.CA)
		}
	}
	if files.Cert == "" {
		return config, nil
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
		if err != nil {
			return nil, fmt.Errorf("tls.cert and tls.key must be a certificate and its unencrypted key, in PEM form: %w", err)
		}
		return &pair, nil
	}
	_, err := config.GetClientCertificate(nil)
	return config, err
}
