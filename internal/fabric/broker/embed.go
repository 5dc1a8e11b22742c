package broker

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/inventory"
)

const drainTimeout = 2 * time.Second

// An embedded is a server in this process.
type embedded struct {
	*server.Server
	dir    string
	logged *serverLog
	teller *nats.Conn // nil if no worker is declared
}

// embed starts a server, and returns the address at which this machine reaches it.
func embed(dir string, c inventory.Broker, token string, log *slog.Logger) (*embedded, string, error) {
	host, portText, err := net.SplitHostPort(cmp.Or(c.Listen, "127.0.0.1:0"))
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return nil, "", fmt.Errorf("broker.listen is %q: it must look like 127.0.0.1:4222", c.Listen)
	}
	opts := &server.Options{
		ServerName: "toolfab", Host: host, Port: cmp.Or(int(port), server.RANDOM_PORT),
		NoSigs: true, JetStream: true, StoreDir: dir, SyncAlways: c.Sync, DisableJetStreamBanner: true,
		// NATS's own limit, once reached, stops every store. See limitStores.
		JetStreamMaxStore:          1 << 60,
		CustomClientAuthentication: newKeys(c, token),
	}
	if c.TLS != nil {
		cert, err := loadCert(c.TLS)
		if err != nil {
			return nil, "", err
		}
		opts.TLSConfig = &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12}
	}
	inner, err := server.NewServer(opts)
	if err != nil {
		return nil, "", fmt.Errorf("starting the broker: %w", err)
	}
	logger := &serverLog{log: log}
	s := &embedded{Server: inner, dir: dir, logged: logger}
	s.SetLogger(logger, false, false)
	s.Start() // returns once it listens, or has failed to
	addr, listening := s.Addr().(*net.TCPAddr)
	if failure := logger.fatal.Load(); failure != nil || !listening {
		s.stop()
		return nil, "", fmt.Errorf("starting the broker (see broker.listen): %s", *cmp.Or(failure, new("it does not listen")))
	}
	s.limitStores()
	if err := s.tellExpected(c.Workers, token); err != nil {
		s.stop()
		return nil, "", fmt.Errorf("starting the broker: %w", err)
	}
	if addr.IP.IsUnspecified() {
		return s, net.JoinHostPort("127.0.0.1", strconv.Itoa(addr.Port)), nil
	}
	return s, addr.String(), nil
}

// tellExpected lets every process learn which workers are declared, whatever its own inventory.
func (s *embedded) tellExpected(workers []inventory.WorkerCredential, token string) (err error) {
	if len(workers) == 0 {
		return nil
	}
	declared := map[string][]string{}
	for _, w := range workers {
		declared[w.Name] = append(declared[w.Name], w.Services...)
	}
	if s.teller, err = nats.Connect("", nats.InProcessServer(s), nats.Token(token)); err != nil {
		return err
	}
	answer := rawjson.Marshal(declared)
	_, err = s.teller.Subscribe(wire.Expected, func(m *nats.Msg) { _ = m.Respond(answer) }) // else the asker tries again
	return errors.Join(err, s.teller.Publish(wire.ExpectedNews, nil), s.teller.Flush())
}

// stop first lets the server finish the JetStream requests that it has taken.
// A store that it creates during its shutdown would never be closed.
func (s *embedded) stop() {
	for deadline := time.Now().Add(drainTimeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if stores, err := s.Jsz(nil); err != nil || stores.API.Inflight == 0 {
			break
		}
	}
	if s.teller != nil {
		defer s.teller.Close() // afterwards, so that nobody hears that none is declared
	}
	s.Shutdown()
	s.WaitForShutdown()
}

// keys maps the hashes of tokens, which take the same time to compare, to
// what each allows. Nil allows everything.
type keys map[[sha256.Size]byte]*server.Permissions

func newKeys(c inventory.Broker, generated string) keys {
	k := keys{}
	add := func(token string, p *server.Permissions) {
		if token != "" {
			k[sha256.Sum256([]byte(token))] = p
		}
	}
	add(generated, nil)
	add(c.Token, nil)
	for _, w := range c.Workers {
		publish, subscribe := wire.Permissions(w.Name, w.Services)
		add(w.Token, &server.Permissions{
			Publish:   &server.SubjectPermission{Allow: publish},
			Subscribe: &server.SubjectPermission{Allow: subscribe},
		})
	}
	return k
}

// Check implements [server.Authentication].
func (k keys) Check(client server.ClientAuthentication) bool {
	permissions, known := k[sha256.Sum256([]byte(client.GetOpts().Token))]
	if known {
		client.RegisterUser(&server.User{Permissions: permissions})
	}
	return known
}

func loadCert(files *inventory.TLS) (tls.Certificate, error) {
	cert, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	if err != nil {
		return cert, fmt.Errorf("broker.tls: %w", err)
	}
	return cert, nil
}

// trustOnly accepts the folder's own certificate, whose names are for other
// machines to check.
func trustOnly(files *inventory.TLS) (*tls.Config, error) {
	if _, err := loadCert(files); err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:         tls.VersionTLS12,
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection checks the certificate
		VerifyConnection: func(state tls.ConnectionState) error {
			cert, err := loadCert(files) // the next holder may have a renewed one
			if err == nil && !bytes.Equal(state.PeerCertificates[0].Raw, cert.Certificate[0]) {
				return errors.New("it presents another certificate than broker.tls.cert")
			}
			return err
		},
	}, nil
}

// serverLog logs the server's warnings, and records the errors that stopped it or one of its stores.
type serverLog struct {
	log                *slog.Logger
	fatal, failedWrite atomic.Pointer[string]

	mu     sync.Mutex
	since  time.Time
	recent map[string]bool // what has been logged since then
}

func (l *serverLog) Fatalf(format string, v ...any) { l.fatal.Store(new(fmt.Sprintf(format, v...))) }
func (*serverLog) Noticef(string, ...any)           {}
func (*serverLog) Debugf(string, ...any)            {}
func (*serverLog) Tracef(string, ...any)            {}

func (l *serverLog) Errorf(format string, v ...any) {
	// The server's health check misses the writes that fail in the background.
	if text := fmt.Sprintf(format, v...); strings.Contains(strings.ToLower(text), "critical write error") {
		l.failedWrite.CompareAndSwap(nil, &text)
	}
	l.Warnf(format, v...)
}

func (l *serverLog) Warnf(format string, v ...any) {
	// Each worker tests its credential on that subject, so a refusal there is expected.
	if text := fmt.Sprintf(format, v...); !strings.Contains(text, strconv.Quote(wire.Operator)) && l.isNew(text) {
		l.log.Warn("broker: " + text)
	}
}

// isNew lets a text through once a minute. A stopped store repeats its error at every write.
func (l *serverLog) isNew(text string) bool {
	const most = 256
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.since) > time.Minute || len(l.recent) == most {
		l.since, l.recent = time.Now(), map[string]bool{}
	}
	seen := l.recent[text]
	l.recent[text] = true
	return !seen
}
