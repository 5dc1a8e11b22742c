//go:build unix

package proc_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolfab/toolfab/internal/base/proc"
)

const parentFlag = "-be-parent"

// With parentFlag, the test binary starts a shell script and is then killed.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == parentFlag {
		if _, err := proc.Start(proc.Command{Path: "sh", Args: os.Args[2:]}); err == nil {
			<-time.After(time.Minute)
		}
		return
	}
	m.Run()
}

func TestKilledParentLeavesNoDescendant(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	self, _ := os.Executable()
	parent := exec.Command(self, parentFlag, "-c", `trap "" TERM; exec 3>"$0"; sleep 1; (sleep 20; echo survived >&3) & kill -s KILL $PPID; wait`, fifo)
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	left, err := os.ReadFile(fifo)
	if parent.Wait() == nil || err != nil || len(left) > 0 {
		t.Errorf("parent: %v; descendant: %s %v", parent.ProcessState, left, err)
	}
}

func TestStopEndsGrandchildrenThatIgnoreTerm(t *testing.T) {
	// A read of the pipe ends only when the last process that holds it has.
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	p, err := proc.Start(proc.Command{Path: "sh", Args: []string{"-c", `(trap "" TERM; exec 3>"$0"; echo up; sleep 600) & wait`, fifo}})
	if err != nil {
		t.Fatal(err)
	}
	held, err := os.Open(fifo)
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	if line, err := bufio.NewReader(p.Stdout).ReadString('\n'); line != "up\n" {
		t.Fatal(line, err)
	}
	p.Stop(0)
	if _, err := io.ReadAll(held); err != nil || p.State().Success() {
		t.Error(err, p.State())
	}
}

func TestAFloodOfStderrIsDrainedAndNoneOfItKept(t *testing.T) {
	p, err := proc.Start(proc.Command{Path: "sh", Args: []string{"-c", `head -c 1000000 /dev/zero >&2; echo last words >&2; exit 4`}})
	if err != nil {
		t.Fatal(err)
	}
	defer p.Stop(0)
	if code, text := p.State().ExitCode(), p.Stderr(); code != 4 || !strings.HasPrefix(text, "(not shown") || len(text) > 100 {
		t.Errorf("exit %d with %d bytes", code, len(text))
	}
}

func TestATailDropsOnlyWholeBursts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tail proc.Tail
		for _, size := range []int{10, 100 << 10, 100 << 10, 100 << 10, 1 << 20, 10, 70 << 10, 10} {
			time.Sleep(time.Second)
			for _, piece := range []string{"BEGIN", strings.Repeat("x", size), "END"} {
				_, _ = io.WriteString(&tail, piece)
			}
			text := tail.String()
			if whole := strings.HasPrefix(text, "BEGIN") && strings.HasSuffix(text, "END"); whole != (size < 1<<20) || len(text) > 512<<10 {
				t.Errorf("after %d bytes it has %d: %.20s", size, len(text), text)
			}
		}
	})
}

func TestProgramIsFoundAsTheChildWould(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "mine"), []byte("#!/bin/sh\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	for _, c := range []proc.Command{{Path: "mine", Env: proc.Env(map[string]string{"PATH": dir})}, {Path: "./mine", Dir: dir}} {
		p, err := proc.Start(c)
		if err != nil {
			t.Fatal(err)
		}
		p.Stop(0)
	}
	if _, err := proc.Start(proc.Command{Path: "mine"}); err == nil || !strings.Contains(err.Error(), `program "mine" not found`) {
		t.Error(err)
	}
}
