package credential

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/textfile"
)

// Requests that do nothing. Some servers ask for sign-in only when a tool is
// called, so the second calls one that no server has.
const (
	ping     = `{"jsonrpc":"2.0","id":1,"method":"ping"}`
	idleCall = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"toolfab-no-such-tool","arguments":{}}}`
)

// challenge is how an MCP server refuses a stranger's message, or nil.
func challenge(ctx context.Context, client *http.Client, address, message string) *SignInError {
	ctx, cancel := context.WithTimeout(ctx, client.Timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(message))
	if err != nil {
		return nil
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	resp, err := client.Transport.RoundTrip(req)
	if err != nil {
		return nil // the well-known addresses are tried, and say why
	}
	defer resp.Body.Close()
	headers := resp.Header.Values("Www-Authenticate")
	if resp.StatusCode != http.StatusUnauthorized && headers == nil {
		return nil
	}
	return &SignInError{Challenge: headers}
}

// A server may refuse only some tools, and name its metadata nowhere else. Signing
// in must run no tool, so the last refusal is cached for the login that it advises.
const refusalKept, longestRefusal = 24 * time.Hour, 16 << 10

// refusalPath is empty for a user with no cache folder.
func refusalPath(server string) string {
	dir, err := os.UserCacheDir()
	if err != nil || server == "" {
		return ""
	}
	return filepath.Join(dir, "toolfab", "challenges", "v1", fmt.Sprintf("%.16x", sha256.Sum256([]byte(server))))
}

func rememberRefusal(server string, refusal *SignInError) {
	path, text := refusalPath(server), strings.Join(refusal.Challenge, "\n")
	if last := lastRefusal(server); path == "" || len(text) > longestRefusal || last != nil && strings.Join(last.Challenge, "\n") == text {
		return
	}
	_ = textfile.Replace(path, []byte(text), true) // without it, login asks the server
}

// lastRefusal is nil if there was none lately.
//
//nolint:nilerr // what it returns is a finding, and an unreadable cache has none
func lastRefusal(server string) *SignInError {
	path := refusalPath(server)
	if info, err := os.Stat(path); err != nil || time.Since(info.ModTime()) > refusalKept {
		return nil
	}
	text, err := textfile.Read(path, longestRefusal)
	if err != nil {
		return nil
	}
	return &SignInError{Challenge: strings.Split(string(text), "\n")}
}
