// Command manual writes toolfab's man pages and shell completions into a
// folder, for a release's archives.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra/doc"

	"github.com/toolfab/toolfab/internal/cli"
	"github.com/toolfab/toolfab/internal/cli/term"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: manual FOLDER")
		os.Exit(1)
	}
	if err := write(filepath.Join(os.Args[1], "man"), filepath.Join(os.Args[1], "completions")); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func write(man, completions string) error {
	root := cli.Root("toolfab", term.IO{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}, nil)
	root.DisableAutoGenTag = true
	return errors.Join(
		os.MkdirAll(man, 0o755),
		os.MkdirAll(completions, 0o755),
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "Toolfab", Manual: "Toolfab manual"}, man),
		root.GenBashCompletionFileV2(filepath.Join(completions, "toolfab.bash"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "_toolfab")),
		root.GenFishCompletionFile(filepath.Join(completions, "toolfab.fish"), true),
		root.GenPowerShellCompletionFileWithDesc(filepath.Join(completions, "toolfab.ps1")),
	)
}
