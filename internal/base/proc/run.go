package proc

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
)

// An Outcome is what a command did.
type Outcome struct {
	Stdout []byte
	// Stderr is the last few kilobytes.
	Stderr string
	State  *os.ProcessState
	// Cut means that it wrote more than the limit, and was ended for that.
	Cut bool
}

// Run feeds a command and collects at most limit bytes of its output. Its
// whole group has ended when Run returns, at the latest soon after the context.
func Run(ctx context.Context, c Command, stdin string, limit int) (Outcome, error) {
	if err := context.Cause(ctx); err != nil {
		return Outcome{}, err
	}
	if runtime.GOOS == "windows" && isBatch(c) && strings.ContainsAny(strings.Join(c.Args, ""), "\"%!^&|<>()\r\n") {
		return Outcome{}, fmt.Errorf("%s is a batch file, whose shell would interpret these arguments: run a program instead", c.Path)
	}
	p, err := Start(c)
	if err != nil {
		return Outcome{}, err
	}
	var feeding sync.WaitGroup
	defer feeding.Wait()
	defer p.Stop(0)
	defer context.AfterFunc(ctx, func() { p.Stop(0) })()
	feeding.Go(func() {
		_, _ = io.WriteString(p.Stdin, stdin) // a command need not read it all
		p.Stdin.Close()
	})
	// Reading fails only when the command is over, and what it wrote counts.
	stdout, _ := io.ReadAll(io.LimitReader(p.Stdout, int64(limit)+1))
	outcome := Outcome{Stdout: stdout[:min(len(stdout), limit)], Cut: len(stdout) > limit}
	if outcome.Cut {
		p.Stop(0)
	}
	outcome.State, outcome.Stderr = p.State(), p.Stderr()
	return outcome, context.Cause(ctx)
}

func isBatch(c Command) bool {
	path, _ := lookPath(c)
	extension := strings.ToLower(filepath.Ext(path))
	return extension == ".bat" || extension == ".cmd"
}
