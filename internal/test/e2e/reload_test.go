package e2e

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/node"
)

// A logFeed hands over each line of a log.
type logFeed chan string

func (l logFeed) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func (l logFeed) next(t *testing.T, part string) string {
	t.Helper()
	for {
		if line := receive(t, l); strings.Contains(line, part) {
			return line
		}
	}
}

func following(t *testing.T, text string) (*gateway, logFeed) {
	g, log := &gateway{t: t, path: filepath.Join(t.TempDir(), "inventory.yaml")}, make(logFeed, 256)
	g.start(text, node.Options{Log: slog.New(slog.NewTextHandler(log, nil))})
	var err error
	g.url, err = g.Listen("127.0.0.1:0")
	check(t, err)
	g.Follow(nil)
	return g, log
}

func TestReloadKeepsSignInAndSaysWhatItChanged(t *testing.T) {
	t.Parallel()
	const head, first, second = "services: {}\ngateway:\n  auth: {tokens: true}\n  tools:\n    policy:\n", "    - {users: [a], action: reject}\n", "    - {users: [b], action: reject}\n"
	g, log := following(t, head+first+second)
	g.write("services: {}\n")
	log.next(t, "would turn sign-in off")
	g.expect("GET /api/fastmcp/get_tools", "", http.StatusUnauthorized, "")
	log.next(t, "refused a sign-in")

	g.write(head + second)
	contains(t, log.next(t, "changed the guards"), "key=gateway.tools.policy", `inventory.yaml:6]`, "added=[]")

	lock := guard.LockPath(g.Inventory())
	check(t, (&guard.Lock{Version: 1}).Write(lock))
	log.next(t, "toolfab.lock was written")
	check(t, os.Remove(lock))
	log.next(t, "toolfab.lock was removed")
}

func TestFailedReloadIsTriedAgain(t *testing.T) {
	t.Parallel()
	g, log := following(t, "services: {}")
	obstacle := filepath.Join(filepath.Dir(g.path), "logs")
	check(t, os.WriteFile(obstacle, nil, 0o600))
	g.write("gateway: {audit: {file: logs/audit.jsonl}}")
	log.next(t, "was not reloaded")
	check(t, os.Remove(obstacle))
	contains(t, log.next(t, "changed the guards"), "key=gateway.audit")
}
