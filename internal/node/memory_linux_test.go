package node

import (
	"context"
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/toolfab/toolfab/internal/inventory"
)

const rootVariable = "TOOLFAB_TEST_ROOT"

// TestMain reports the limits under a fake root if it is given one, since the
// paths of a cgroup's files are fixed.
func TestMain(m *testing.M) {
	root := os.Getenv(rootVariable)
	if root == "" {
		m.Run()
		return
	}
	if err := syscall.Chroot(root); err != nil {
		fmt.Print("no chroot: ", err)
		return
	}
	inv := new(inventory.Inventory)
	if os.Args[1] == "key" {
		inv.Limits.Memory = 96 << 20
	}
	n := new(Node)
	n.inventory.Store(inv)
	n.limitMemory(os.Args[1] != "embedded")
	fmt.Print(n.memory.Part(1, math.MaxInt64), " ", debug.SetMemoryLimit(-1))
	n.Shutdown(context.Background())
}

func TestTheMemoryLimitFollowsTheCgroup(t *testing.T) {
	const mib, none = 1 << 20, math.MaxInt64
	var system syscall.Sysinfo_t
	if err := syscall.Sysinfo(&system); err != nil {
		t.Fatal(err)
	}
	machine := int64(system.Totalram) * int64(system.Unit)
	for name, c := range map[string]struct {
		mode, parent, own string
		budget, soft      int64
	}{
		"its own limit":         {"own", "max", "201326592", 192 * mib, 128 * mib},
		"its parent's limit":    {"own", "201326592", "max", 192 * mib, 128 * mib},
		"no limit":              {"own", "max", "max", machine, none},
		"more than the machine": {"own", "max", fmt.Sprint(2 * machine), machine, none},
		"in another program":    {"embedded", "max", "201326592", 192 * mib, none},
		"the key":               {"key", "max", "201326592", 96 * mib, 64 * mib},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			if err := os.CopyFS(root, fstest.MapFS{
				"proc/self/cgroup":                 {Data: []byte("0::/pod/app\n")},
				"proc/self/mountinfo":              {Data: []byte("30 20 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n")},
				"sys/fs/cgroup/pod/memory.max":     {Data: []byte(c.parent + "\n")},
				"sys/fs/cgroup/pod/app/memory.max": {Data: []byte(c.own + "\n")},
			}); err != nil {
				t.Fatal(err)
			}
			var out strings.Builder
			child := exec.CommandContext(t.Context(), "/proc/self/exe", c.mode)
			child.Env, child.Stdout, child.Stderr = []string{rootVariable + "=" + root}, &out, &out
			child.SysProcAttr = &syscall.SysProcAttr{ // so that chroot needs no privilege
				Cloneflags: syscall.CLONE_NEWUSER, UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			}
			if err := child.Start(); err != nil {
				t.Skipf("this system allows no user namespace: %v", err)
			}
			err := child.Wait()
			if strings.HasPrefix(out.String(), "no chroot") {
				t.Skip(out.String())
			}
			if want := fmt.Sprint(c.budget, " ", c.soft); err != nil || out.String() != want {
				t.Errorf("the budget and the soft limit are %s (%v), want %s", &out, err, want)
			}
		})
	}
}
