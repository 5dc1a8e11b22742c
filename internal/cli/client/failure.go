package client

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
)

const jsonFailures = "json-failures"

// failsInJSON makes [PrintFailure] apply to a command.
func failsInJSON(cmd *cobra.Command) { cmd.Annotations = map[string]string{jsonFailures: "true"} }

// afterResult is the failure of a command that has already printed its result.
type afterResult struct{ error }

func (e afterResult) Unwrap() error { return e.error }

// PrintFailure prints the error of a client command as a result with is_error,
// if its command line asks for JSON.
func PrintFailure(t term.IO, cmd *cobra.Command, args []string, err error) {
	if _, printed := errors.AsType[afterResult](err); printed || cmd.Annotations[jsonFailures] == "" {
		return
	}
	// Parsing stops at a bad flag, which may come before --json.
	if asked, _ := cmd.Flags().GetBool("json"); !asked && !slices.Contains(args, "--json") {
		return
	}
	_ = t.PrintJSON(asFailure(nil, err, nil).JSON()) // the error goes to stderr too
}

// asFailure sets a result's is_error, and makes its content the error's text
// followed by the blocks.
func asFailure(result rawjson.Object, err error, blocks []rawjson.Object) rawjson.Object {
	reason := rawjson.Object{}.With("type", rawjson.Quote("text")).With("text", rawjson.Quote(err.Error()))
	return result.With("content", arrayOf(append([]rawjson.Object{reason}, blocks...), same)).With("is_error", rawjson.Marshal(true))
}
