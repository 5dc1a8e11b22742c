// Package client holds the commands that use MCP servers from a shell:
// discover, list and call, and those that support them.
package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/target"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/inventory/discover"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/source/credential"
)

// Commands returns the client's commands.
func Commands(t term.IO) []*cobra.Command {
	return []*cobra.Command{
		discoverCommand(t), listCommand(t), callCommand(t),
		loginCommand(t), logoutCommand(t), connectCommand(t), keepAliveCommand(t),
		initCommand(t), addCommand(t), removeCommand(t), installCommand(t),
	}
}

const targetHelp = `TARGET is a URL, a name from discover (weather, cursor:weather), an mcpServers
file, an inventory, a .py or .js file, or a Go file or package.`

const transportHelp = "force the `kind` of HTTP transport: http or sse"

// targetFlags holds the flags that say how to reach a server.
type targetFlags struct {
	t      term.IO
	person *term.Person

	command, transport, protocol, auth, timeout, keepAlive string
	headers                                                []string
}

func newTargetFlags(t term.IO, cmd *cobra.Command) *targetFlags {
	r := &targetFlags{t: t, person: term.PersonAt(t)}
	flags := cmd.Flags()
	flags.StringVar(&r.command, "command", "", "start a stdio server with this `command` line, in place of TARGET")
	flags.StringVarP(&r.transport, "transport", "t", "", transportHelp)
	flags.StringVar(&r.protocol, "protocol", "", "speak this `revision` of MCP, such as "+mcp.Session+" (default: the newest that the server has)")
	flags.StringVar(&r.auth, "auth", "", "a bearer `token`, or oauth or none (default oauth, if the server asks)")
	flags.StringArrayVarP(&r.headers, "header", "H", nil, "send an HTTP `header`, as 'Name: value' (repeatable)")
	flags.StringVar(&r.timeout, "timeout", "", "give the server this many `seconds` to start, and for each request")
	flags.StringVar(&r.keepAlive, "keep-alive", "", "keep a stdio server running for this `duration` after its last use, as in 10m (or set TOOLFAB_KEEP_ALIVE)")
	completeFlag(cmd, "transport", "http", "sse")
	completeFlag(cmd, "protocol", mcp.Versions()...)
	completeFlag(cmd, "auth", "oauth", "none")
	return r
}

// open resolves a target, which the caller must close.
func (r *targetFlags) open(ctx context.Context, spec string) (*target.Target, error) {
	o, err := r.options(ctx)
	if err != nil {
		return nil, err
	}
	return target.Resolve(spec, o)
}

func (r *targetFlags) options(ctx context.Context) (o target.Options, err error) {
	o = target.Options{Command: r.command, Protocol: r.protocol, Auth: r.auth, Env: discover.System(), Warnf: r.t.Warnf}
	switch r.transport {
	case "", "http", "sse":
		o.Transport = discover.Transport(r.transport)
	default:
		return o, fmt.Errorf("--transport must be http or sse, not %q", r.transport)
	}
	if r.protocol != "" && !slices.Contains(mcp.Versions(), r.protocol) {
		return o, fmt.Errorf("--protocol must be one of %s, not %q", strings.Join(mcp.Versions(), ", "), r.protocol)
	}
	if o.Header, err = parseHeaders(r.headers); err != nil {
		return o, err
	}
	if o.Timeout, err = parseDuration("--timeout", r.timeout); err != nil {
		return o, err
	}
	name, keepAlive := "--keep-alive", r.keepAlive
	if keepAlive == "" {
		name, keepAlive = "TOOLFAB_KEEP_ALIVE", os.Getenv("TOOLFAB_KEEP_ALIVE")
	}
	if o.KeepAlive, err = parseDuration(name, keepAlive); err != nil {
		return o, err
	}
	if r.t.Interactive() || r.auth == "oauth" || hasBrowser() {
		o.SignIn = &credential.LoginOptions{Open: func(address string) { openBrowser(r.t, address) }}
	}
	if r.t.Interactive() {
		o.Env.Ask = func(prompt string, secret bool) (string, error) { return r.person.Line(ctx, prompt+": ", secret) }
	}
	return o, nil
}

func parseHeaders(lines []string) (http.Header, error) {
	header := http.Header{}
	for _, line := range lines {
		end := strings.IndexAny(line, ":=")
		if end < 0 || len(strings.Fields(line[:end])) != 1 || strings.ContainsAny(line, "\r\n") {
			return nil, errors.New("--header must be one line of the form 'Name: value'") // it may be a secret
		}
		header.Add(strings.TrimSpace(line[:end]), strings.TrimSpace(line[end+1:]))
	}
	return header, nil
}

// parseDuration reads seconds, or a number with a unit. Empty text is zero.
func parseDuration(name, text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	spelled := text
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		spelled += "s"
	}
	d, err := time.ParseDuration(spelled)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%s must be a number of seconds, or a time such as 90s or 10m, not %q", name, text)
	}
	return d, nil
}

// first returns the first argument, or "".
func first(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}
