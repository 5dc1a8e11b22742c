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
	block := rawjson.Object{}.With("type", rawjson.Quote("text")).With("text", rawjson.Quote(err.Error()))
	result := rawjson.Object{}.With("content", rawjson.Array(block.JSON())).With("is_error", rawjson.Marshal(true))
	_ = t.PrintJSON(result.JSON()) // the error goes to stderr too
}
