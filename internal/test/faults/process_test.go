package faults

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/toolfab/toolfab"
	"github.com/toolfab/toolfab/internal/test/testapp"
)

// roleVariable makes the test binary one of the programs under test.
const roleVariable = "FAULTS_ROLE"

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "toolfab":
		toolfab.Main(testapp.Lab())
	case "bare":
		toolfab.Main()
	case "two":
		toolfab.Main(testapp.Lab(), testapp.Nornir())
	case "deaf":
		serveDeaf()
	case "nats":
		options, err := server.ProcessConfigFile(os.Args[1])
		if err != nil {
			panic(err)
		}
		s, err := server.NewServer(options)
		if err != nil {
			panic(err)
		}
		s.ConfigureLogger()
		s.Start()
		s.WaitForShutdown()
	default:
		m.Run()
	}
}

// waitTimeout bounds each wait. It is no measure of speed.
const waitTimeout = 90 * time.Second

type process struct {
	cmd    *exec.Cmd
	exited chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
	wrote  chan struct{}
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case p.wrote <- struct{}{}:
	default:
	}
	return p.output.Write(data)
}

func (p *process) said() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

func start(t *testing.T, role string, args ...string) *process {
	t.Helper()
	p := &process{cmd: exec.Command(os.Args[0], args...), exited: make(chan struct{}), wrote: make(chan struct{}, 1)}
	p.cmd.Env = append(os.Environ(), roleVariable+"="+role)
	p.cmd.Stdout, p.cmd.Stderr = p, p
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // most are killed
	}()
	t.Cleanup(func() {
		p.kill()
		if t.Failed() || strings.Contains(p.said(), "DATA RACE") {
			t.Errorf("%s %v said:\n%s", role, args, p.said())
		}
	})
	return p
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

func (p *process) await(t *testing.T, text string) *process {
	t.Helper()
	for timeout := time.After(waitTimeout); !strings.Contains(p.said(), text); {
		select {
		case <-p.wrote:
		case <-p.exited:
			if !strings.Contains(p.said(), text) {
				t.Fatalf("it exited before saying %q", text)
			}
		case <-timeout:
			t.Fatalf("it never said %q", text)
		}
	}
	return p
}

func serve(t *testing.T, inventory string) *process {
	t.Helper()
	return start(t, "toolfab", "serve", "-i", inventory, "--listen", "127.0.0.1:0").await(t, "Ready with")
}

func work(t *testing.T, inventory string) *process {
	t.Helper()
	return start(t, "toolfab", "worker", "-i", inventory).await(t, "Worker ready")
}

// file writes a file in a folder of its own.
func file(t *testing.T, format string, args ...any) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "inventory.yaml")
	if err := os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// The ports lie below those that any system hands out by itself, so that no
// connection takes one before its server starts, or while that is down.
const firstPort, ports = 12000, 20000

var portStart, portsTaken = rand.N(ports), new(atomic.Int32)

func freeAddresses(t *testing.T, n int) (addresses []string) {
	t.Helper()
	for len(addresses) < n {
		taken := int(portsTaken.Add(1))
		l, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", firstPort+(portStart+taken)%ports))
		if err == nil {
			addresses = append(addresses, l.Addr().String())
			l.Close()
		} else if taken > 200 {
			t.Fatal(err)
		}
	}
	return addresses
}
