//go:build unix

package manual

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/rogpeppe/go-internal/testscript"
)

// A command is a line that a page shows, with the output under it, if any.
type command struct{ line, output string }

// commands lists those of each block that uses Toolfab. A block with a prompt
// also shows output.
func (p page) commands() (commands []command) {
	usesToolfab, prompt := regexp.MustCompile(`(?m)(^|\(|\$ )toolfab |^curl |^nf# |cmd/toolfab `), regexp.MustCompile(`(?m)^(\$ |nf# )`)
	for _, block := range slices.Concat(p.blocks("sh"), p.blocks("console")) {
		if !usesToolfab.MatchString(block) {
			continue
		}
		for line := range strings.Lines(strings.ReplaceAll(block, "\\\n", "")) {
			if prompt.MatchString(block) && !prompt.MatchString(line) {
				commands[len(commands)-1].output += line
			} else if line = strings.TrimSpace(strings.TrimPrefix(line, "$ ")); line != "" {
				commands = append(commands, command{line: line})
			}
		}
	}
	return commands
}

// TestCommandsRun runs a script of testdata for each page that shows commands.
// The script sets the scene, and must run every one of them.
func TestCommandsRun(t *testing.T) {
	for _, p := range pages() {
		// The examples need a real sshd, and run in interop.
		if p.commands() == nil || strings.Contains(string(p), "examples") {
			continue
		}
		r := &reader{page: p, unread: p.commands()}
		t.Cleanup(func() {
			if r.began && !t.Failed() && len(r.unread) > 0 {
				t.Errorf("%s: its script does not run %q", p, r.unread)
			}
		})
		testscript.Run(t, testscript.Params{
			Files: []string{"testdata/" + strings.TrimSuffix(filepath.Base(string(p)), ".md") + ".txtar"},
			Setup: func(env *testscript.Env) error { r.began = true; return setScene(env) },
			Cmds: map[string]func(*testscript.TestScript, bool, []string){
				"swap": r.swap, "inventory": r.inventory, "block": r.block, "doc": r.doc, "serve": r.serve, "start": r.start, "await": await,
			},
			RequireExplicitExec: true,
		})
	}
}

// A reader follows a page, as its user would.
type reader struct {
	page   page
	began  bool
	unread []command
	swaps  []string
}

// swap OLD NEW puts a local stand-in for a made-up address or id.
func (r *reader) swap(_ *testscript.TestScript, _ bool, args []string) {
	r.swaps = append(slices.Clone(args), r.swaps...)
}

func (r *reader) swapped(text string) string { return strings.NewReplacer(r.swaps...).Replace(text) }

// inventory TEXT [FILE] writes inventory.yaml from the page's block that has
// the text, and then the file.
func (r *reader) inventory(ts *testscript.TestScript, _ bool, args []string) {
	parts := []string{r.blockWith(ts, args[0])}
	for _, file := range args[1:] {
		parts = append(parts, ts.ReadFile(file))
	}
	ts.Check(os.WriteFile(ts.MkAbs("inventory.yaml"), []byte(r.swapped(strings.Join(parts, ""))), 0o600))
}

// block TEXT FILE writes the page's first block of YAML that has the text.
func (r *reader) block(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(r.swapped(r.blockWith(ts, args[0]))), 0o600))
}

func (r *reader) blockWith(ts *testscript.TestScript, text string) string {
	blocks := r.page.blocks("yaml")
	i := slices.IndexFunc(blocks, func(block string) bool { return strings.Contains(block, text) })
	if i < 0 {
		ts.Fatalf("%s has no block with %q", r.page, text)
	}
	return blocks[i]
}

func (r *reader) take(ts *testscript.TestScript, start string) command {
	i := slices.IndexFunc(r.unread, func(c command) bool { return strings.HasPrefix(c.line, start) })
	if i < 0 {
		ts.Fatalf("%s has no further command that starts with %q", r.page, start)
	}
	c := r.unread[i]
	r.unread = slices.Delete(r.unread, i, i+1)
	if line, ok := strings.CutPrefix(c.line, "nf# "); ok {
		c.line = shellquote.Join("toolfab", "shell", "-c", line)
	}
	c.line = r.swapped(c.line)
	ts.Logf("%s", c.line)
	return c
}

const withVariables = `touch "$WORK/.variables"; . "$WORK/.variables"; `

// doc START runs the page's next command that starts so, in a shell that keeps
// its variables. What the page shows under it must be printed.
func (r *reader) doc(ts *testscript.TestScript, mustFail bool, args []string) {
	c := r.take(ts, args[0])
	err := ts.Exec("sh", "-ac", withVariables+`trap 'export -p >"$WORK/.variables"' EXIT`+"\n"+c.line)
	if (err != nil) != mustFail {
		ts.Fatalf("it ended with the error: %v", err)
	}
	if !strings.Contains(ts.ReadFile("stdout"), c.output) {
		ts.Fatalf("the page shows other output:\n%s", c.output)
	}
}

// serve [START] runs toolfab serve, or the page's command, on a free port until
// the script ends. $URL then stands in for the default address.
func (r *reader) serve(ts *testscript.TestScript, _ bool, args []string) {
	line := "toolfab serve"
	if len(args) > 0 {
		line = r.take(ts, args[0]).line
	}
	for lines := bufio.NewScanner(background(ts, line+" --listen 127.0.0.1:0")); lines.Scan(); {
		ts.Logf("%s", lines.Text())
		if _, url, ready := strings.Cut(lines.Text(), "Try: toolfab list "); ready {
			url = strings.TrimSuffix(url, "/mcp")
			ts.Setenv("URL", url)
			r.swap(ts, false, []string{"http://127.0.0.1:8001", url, "http://localhost:8001", url})
			return
		}
	}
	ts.Fatalf("it did not start")
}

// start START runs the page's next command that starts so, until the script ends.
func (r *reader) start(ts *testscript.TestScript, _ bool, args []string) {
	background(ts, withVariables+strings.TrimSuffix(r.take(ts, args[0]).line, "&"))
}

func background(ts *testscript.TestScript, line string) (log io.Reader) {
	cmd := exec.Command("sh", "-c", line)
	cmd.Dir, cmd.Env, cmd.SysProcAttr = ts.MkAbs("."), environment(ts), &syscall.SysProcAttr{Setpgid: true}
	log = must(cmd.StderrPipe())
	ts.Check(cmd.Start())
	ts.Defer(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) // it may have ended already
		_, _ = io.Copy(io.Discard, log)                    // until its children have gone too
		_ = cmd.Wait()
	})
	return log
}

func environment(ts *testscript.TestScript) []string {
	ts.Check(ts.Exec("env"))
	return strings.Split(strings.TrimSpace(ts.ReadFile("stdout")), "\n")
}

// await NAME PATTERN PROGRAM… repeats a command until its output matches, and
// puts the pattern's group in a variable.
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(args[1])
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		ts.Check(ts.Exec(args[2], args[3:]...))
		if match := pattern.FindStringSubmatch(ts.ReadFile("stdout")); match != nil {
			ts.Setenv(args[0], match[1])
			return
		}
	}
	ts.Fatalf("it never matched")
}
