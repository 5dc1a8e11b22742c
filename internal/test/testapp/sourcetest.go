package testapp

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source"
)

// Files are the contents of files by name.
type Files map[string]string

// Write puts the files into a new folder, and returns it.
func (f Files) Write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range f {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// Load reads an inventory whose one service, s, is the entry. Further top-level
// keys may follow the entry.
func Load(t testing.TB, dir, entry string) (*inventory.Inventory, error) {
	t.Helper()
	path := filepath.Join(dir, "inventory.yaml")
	if err := os.WriteFile(path, []byte("services:\n  s: "+entry+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return inventory.Load(path)
}

// A Service runs until its test ends.
type Service struct {
	service.Service
	Host      *source.Host
	Inventory *inventory.Inventory
	// User is who makes the calls.
	User string

	t   testing.TB
	log log
}

type log struct {
	sync.Mutex
	bytes.Buffer
}

func (l *log) Write(p []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.Buffer.Write(p)
}

// Try starts a service in a folder, and waits until it is ready or down.
func Try(t testing.TB, dir, entry string) *Service {
	t.Helper()
	inv, err := Load(t, dir, entry)
	if err != nil {
		t.Fatal(err)
	}
	s := &Service{Inventory: inv, t: t}
	if s.Host, err = source.Start(inv, nil, func(next service.Handler) service.Handler { return next }, nil, slog.New(slog.NewTextHandler(&s.log, nil))); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Host.Shutdown(t.Context()) })
	s.Service = s.Host.Get("s")
	s.Await(service.Ready, service.Down)
	return s
}

// Start is [Try] in a new folder, for a service that must be ready.
func Start(t testing.TB, entry string, files Files) *Service {
	t.Helper()
	s := Try(t, files.Write(t), entry)
	if c := s.Catalog(); c.State != service.Ready {
		t.Fatalf("the service is %s: %s", c.State, c.Error)
	}
	return s
}

// Await waits until the service is in one of the states.
func (s *Service) Await(states ...service.State) {
	s.t.Helper()
	changes, stop := service.Changes(s.Watch)
	defer stop()
	for deadline := time.After(time.Minute); !slices.Contains(states, s.Catalog().State); {
		select {
		case <-changes:
		case <-deadline:
			s.t.Fatalf("the service is still %s: %s", s.Catalog().State, s.Catalog().Error)
		}
	}
}

// Log is what the service has logged so far.
func (s *Service) Log() string {
	s.log.Lock()
	defer s.log.Unlock()
	return s.log.String()
}

// Tool returns a tool that must exist.
func (s *Service) Tool(name string) *service.Tool {
	s.t.Helper()
	t := s.Catalog().Tool(name)
	if t == nil {
		s.t.Fatalf("no tool %s among %q\n%s", name, s.Catalog().ToolNames(), s.Log())
	}
	return t
}

// Do calls a tool.
func (s *Service) Do(ctx context.Context, tool, args string) (*service.Reply, error) {
	return s.Handle(ctx, &service.Request{Method: service.CallTool, Service: "s", Name: tool, Args: json.RawMessage(args), Caller: service.Caller{User: s.User}})
}

// Call calls a tool that must succeed.
func (s *Service) Call(tool, args string) *service.Reply {
	s.t.Helper()
	reply, err := s.Do(s.t.Context(), tool, args)
	if err != nil {
		s.t.Fatalf("%s %s: %v\n%s", tool, args, err, s.Log())
	} else if reply.Failed() {
		s.t.Fatalf("%s %s failed: %s", tool, args, reply.Text())
	}
	return reply
}

// Fails calls a tool that must end in a tool error with each of the words.
func (s *Service) Fails(tool, args string, words ...string) *service.Reply {
	s.t.Helper()
	reply, err := s.Do(s.t.Context(), tool, args)
	if err != nil {
		s.t.Fatalf("%s %s: %v", tool, args, err)
	} else if !reply.Failed() {
		s.t.Fatalf("%s %s succeeded: %s", tool, args, reply.Text())
	}
	Contains(s.t, reply.Text(), words...)
	return reply
}

// Contains checks that text has each of the words, and none that starts with !.
func Contains[T ~string | ~[]byte](t testing.TB, text T, words ...string) {
	t.Helper()
	for _, word := range words {
		if bare, absent := strings.CutPrefix(word, "!"); strings.Contains(string(text), bare) == absent {
			t.Errorf("want %s in:\n%.3000s", word, string(text))
		}
	}
}

// Equal checks that text is as wanted.
func Equal[T ~string | ~[]byte](t testing.TB, got T, want string) {
	t.Helper()
	if string(got) != want {
		t.Errorf("\n got %.3000s\nwant %s", string(got), want)
	}
}
