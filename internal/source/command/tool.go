package command

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/journal"
	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/base/template"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	defaultMaxOutput = 8 << 20
	// quoted is the most stdout that a failure repeats. It repeats all or none,
	// since a redaction would not recognise part of a secret.
	quoted = 1 << 20
	// deepestJSON is what the doors accept by default.
	deepestJSON = 200
)

// A tool is one command of the inventory.
type tool struct {
	inventory.CommandTool
	name  string
	input *schema.Schema
	// words, stdin and variables are the templates of the arguments, Stdin and Env.
	words     []template.Template
	stdin     template.Template
	variables map[string]template.Template
	// secrets are in its environment, which the program may repeat.
	secrets *secret.Sent
	// secretEnv is the variable for the caller's own secret, if there is one.
	secretEnv string
	launcher  proc.Launcher
}

func newTool(shared inventory.Service, spec inventory.CommandTool) (*tool, error) {
	env, variables := map[string]string{}, map[string]template.Template{}
	for key, value := range shared.Env {
		env[key], variables[key] = value, shared.Templates.Of("env."+key, value)
	}
	for key, value := range spec.Env {
		env[key], variables[key] = value, spec.Templates.Of("env."+key, value)
	}
	spec.Env, spec.Cwd = env, cmp.Or(spec.Cwd, shared.Cwd)
	spec.MaxOutput = cmp.Or(spec.MaxOutput, defaultMaxOutput)
	input, err := schema.Compile(spec.InputSchema())
	secrets := secret.NewSent(secret.Hidden)
	secrets.Add(true, shared.Secrets...)
	secrets.AddEnv(env)
	secrets.AddArgs(spec.Run)
	return &tool{
		CommandTool: spec, input: input, words: spec.Words(), stdin: spec.Input(), variables: variables,
		secrets: secrets, secretEnv: cmp.Or(shared.Auth, new(inventory.SignIn)).Env,
	}, err
}

func (t *tool) call(ctx context.Context, req *service.Request, log *journal.Journal) (*service.Reply, error) {
	command, stdin, err := t.prepare(req.Args)
	if err != nil {
		return service.Refuse(service.BadArguments, "invalid arguments: %v", err), nil
	}
	command.Env = append(command.Env, proc.UserVariable+"="+req.Caller.User)
	if t.secretEnv != "" {
		command.Env = append(command.Env, t.secretEnv+"="+req.Loan.Secret(""))
		t = new(*t)
		t.secrets = t.secrets.Fork()
		t.secrets.Add(true, req.Loan.Secret(""))
	}
	if t.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, t.Timeout, service.Errorf(service.CodeTimeout, "the command took longer than %v (the task's timeout), and was ended", t.Timeout))
		defer cancel()
	}
	outcome, err := proc.Run(ctx, command, stdin, int(t.MaxOutput))
	if outcome.Stderr != "" {
		fmt.Fprintf(log, "%s task %s ended (%v), and its stderr was:\n%s\n",
			time.Now().UTC().Format(time.RFC3339), t.name, outcome.State, strings.TrimSuffix(t.secrets.InErrors().Text(outcome.Stderr), "\n"))
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, err
	case err != nil:
		return service.Failure("%v", err), nil
	case outcome.Cut:
		return t.failure(outcome, fmt.Sprintf("wrote more than %d bytes (the task's max_output), and was ended", t.MaxOutput)), nil
	case !outcome.State.Success():
		return t.failure(outcome, "failed with "+outcome.State.String()), nil
	}
	return t.result(outcome), nil
}

func (t *tool) wantsJSON(stdout []byte) bool {
	composite := len(stdout) > 0 && (stdout[0] == '{' || stdout[0] == '[')
	return t.Output == "json" || composite && t.Output != "text"
}

func (t *tool) result(outcome proc.Outcome) *service.Reply {
	value := bytes.TrimSpace(outcome.Stdout)
	if t.wantsJSON(value) {
		if compact, ok := rawjson.Compact(value, deepestJSON); ok {
			return service.Structured(t.secrets.InData().JSON(compact))
		}
		if t.Output == "json" {
			return t.failure(outcome, "succeeded, but its output is not JSON")
		}
	}
	if len(outcome.Stdout) == 0 {
		reply := service.Text(t.secrets.InErrors().Text(outcome.Stderr))
		reply.Quotes = true
		return reply
	}
	return service.Text(string(t.secrets.InData().Bytes(outcome.Stdout)))
}

// failure puts stderr last, since the end of a long text is what the gateway keeps of it.
func (t *tool) failure(outcome proc.Outcome, what string) *service.Reply {
	text, scrubber := "the command "+what, t.secrets.InErrors()
	var output json.RawMessage
	if outcome.Cut || len(outcome.Stdout) > quoted {
		text += "\nstdout is too long to quote"
	} else if stdout := bytes.TrimSpace(scrubber.Bytes(outcome.Stdout)); len(stdout) > 0 {
		text += "\nstdout:\n" + string(stdout)
		output = rawjson.Quote(string(scrubber.Bytes(outcome.Stdout)))
		if compact, ok := rawjson.Compact(stdout, deepestJSON); ok && t.wantsJSON(stdout) {
			output = scrubber.JSON(compact)
		}
	}
	if stderr := strings.TrimSpace(scrubber.Text(outcome.Stderr)); stderr != "" {
		text += "\nstderr:\n" + stderr
	}
	reply := service.Failure("%s", text)
	reply.Quotes, reply.Output = true, output
	return reply
}

// prepare validates the arguments, and only then substitutes them.
func (t *tool) prepare(args json.RawMessage) (command proc.Command, stdin string, err error) {
	complete, err := t.input.Complete(args)
	if err != nil {
		return command, "", err
	}
	v := values{allowDash: t.AllowDash}
	v.given, _ = rawjson.Parse(args)
	v.all, _ = rawjson.Parse(complete)
	var words []string
	for _, word := range t.words {
		filled, err := v.words(word)
		if err != nil {
			return command, "", err
		}
		words = append(words, filled...)
	}
	env, err := v.env(t.Env, t.variables)
	return proc.Command{Path: t.Run[0], Args: words, Env: proc.Env(env), Dir: t.Cwd, Launcher: t.launcher}, t.stdin.Fill(v.text), err
}
