package client

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/cli/target"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/inventory/discover"
	"github.com/toolfab/toolfab/internal/source/credential"
)

// A login is one run of the login command.
type login struct {
	*targetFlags
	credential.LoginOptions
	token     string
	params    []string
	noBrowser bool
}

func loginCommand(t term.IO) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login TARGET",
		Short: "Sign in to an HTTP server, and keep the token",
		Long: `Sign in to an HTTP server, given by URL or by name. The token is kept in the
system keyring, or else in a private file, for list, call, connect and serve.`,
		Example: `  toolfab login https://mcp.example/mcp
  toolfab login tickets --no-browser
  toolfab login tickets --client-id ID --redirect-uri http://127.0.0.1:8123/callback
  toolfab login tickets --client-credentials --client-id ci --client-secret - < secret.txt
  toolfab login http://localhost:8001/mcp --token - < token.txt`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeTarget,
	}
	l, flags := &login{targetFlags: transportOnly(t, cmd)}, cmd.Flags()
	flags.StringVar(&l.token, "token", "", "keep this bearer `token` instead of signing in; - reads it from stdin")
	flags.BoolVar(&l.noBrowser, "no-browser", false, "print the address to visit, and accept the one that it ends at on stdin")
	flags.StringVar(&l.ClientID, "client-id", "", "use a registered client's `id`, or the https address of its metadata")
	flags.StringVar(&l.ClientSecret, "client-secret", "", "that client's `secret`; - reads it from stdin")
	flags.BoolVar(&l.ClientCredentials, "client-credentials", false, "sign in as the client itself, with no browser")
	flags.StringSliceVar(&l.Scopes, "scope", nil, "ask for this `scope` (repeatable)")
	flags.StringVar(&l.RedirectURI, "redirect-uri", "", "the loopback `address` that the client is registered with (default: any free port)")
	flags.BoolVar(&l.NoResource, "no-resource", false, "leave out the resource parameter, for an issuer that refuses it")
	flags.StringArrayVar(&l.params, "param", nil, "add this `name=value` to the sign-in, such as access_type=offline (repeatable)")
	flags.BoolVar(&l.Lenient, "lenient", false, "accept an issuer whose metadata names another issuer, or does not mention PKCE")
	for _, name := range []string{"no-browser", "client-id", "client-secret", "client-credentials", "scope", "redirect-uri", "no-resource", "param", "lenient"} {
		cmd.MarkFlagsMutuallyExclusive("token", name)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		e, err := l.remote(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		place, err := l.run(cmd.Context(), e, cmd.Flags().Changed("token"))
		if err == nil {
			fmt.Fprintf(t.Err, "Logged in. The token is in %s.\n", place)
		}
		return err
	}
	return cmd
}

func logoutCommand(t term.IO) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "logout TARGET",
		Short:             "Forget the token for an HTTP server",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeTarget,
	}
	r := transportOnly(t, cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		e, err := r.remote(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		switch had, err := credential.Logout(cmd.Context(), e.URL, e.Entry); {
		case err != nil:
			return err
		case had:
			fmt.Fprintln(t.Err, "Logged out.")
		default:
			fmt.Fprintln(t.Err, "There was no login for that server.")
		}
		return nil
	}
	return cmd
}

func transportOnly(t term.IO, cmd *cobra.Command) *targetFlags {
	r := &targetFlags{t: t, person: term.PersonAt(t)}
	cmd.Flags().StringVarP(&r.transport, "transport", "t", "", transportHelp)
	return r
}

func (r *targetFlags) remote(ctx context.Context, spec string) (target.Endpoint, error) {
	server, err := r.open(ctx, spec)
	if err != nil {
		return target.Endpoint{}, err
	}
	e, err := server.Endpoint()
	if err == nil && e.URL == "" {
		err = fmt.Errorf("%s is a program, and only HTTP servers have a login", spec)
	}
	return e, err
}

func (l *login) run(ctx context.Context, e target.Endpoint, hasToken bool) (place string, err error) {
	if e.Header.Get("Authorization") != "" {
		l.t.Warnf("this server's configuration has an Authorization header, which takes the place of any login")
	}
	if hasToken {
		if l.token, err = l.secret(ctx, "token", l.token); err != nil {
			return "", err
		}
		return credential.SaveToken(ctx, e.URL, e.Entry, strings.TrimPrefix(discover.Bearer(l.token), "Bearer "))
	}
	if l.Params, err = credential.ParseParams(l.params); err != nil {
		return "", fmt.Errorf("invalid --param: %w", err)
	}
	if l.ClientSecret != "" {
		if l.ClientSecret, err = l.secret(ctx, "client secret", l.ClientSecret); err != nil {
			return "", err
		}
	}
	l.Scopes = strings.Fields(strings.Join(l.Scopes, " "))
	l.Open = func(address string) { openBrowser(l.t, address) }
	if l.noBrowser {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		pasted := make(chan string, 1)
		l.Pasted, l.Open = pasted, func(address string) { go l.awaitPaste(ctx, address, pasted) }
	}
	refusal, err := e.Refusal(ctx)
	if err != nil {
		return "", err
	}
	return credential.Login(ctx, e.URL, refusal, e.Presets(l.LoginOptions))
}

// secret returns a flag's value, or for - a line from stdin.
func (l *login) secret(ctx context.Context, what, value string) (string, error) {
	switch value = strings.TrimSpace(value); value {
	case "-":
		return l.person.Secret(ctx, what)
	case "":
		return "", fmt.Errorf("the %s is empty", what)
	}
	return value, nil
}

func (l *login) awaitPaste(ctx context.Context, address string, pasted chan<- string) {
	prompt := "To sign in, visit:\n\n  " + address + "\n\n" +
		"A browser on another machine will end at a page that does not load. Paste its address here:\n"
	for {
		line, err := l.person.Line(ctx, prompt, false)
		if err != nil {
			return
		}
		prompt = ""
		if strings.TrimSpace(line) != "" {
			pasted <- line
			return
		}
	}
}
