//go:build (linux || darwin || freebsd) && (amd64 || arm64)

package script

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only for another first argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// confine has the kernel stand behind the engine's own limits. With no
// descriptors left, the process can open no file and no socket. A timer must
// have been set, since the first one needs a descriptor.
func confine(l Limits) error {
	return errors.Join(
		limitData(l.Memory),
		lower(unix.RLIMIT_CPU, uint64(l.CPU/time.Second)+2),
		lower(unix.RLIMIT_CORE, 0),
		lower(unix.RLIMIT_NOFILE, 0),
	)
}

// limitData leaves room for the Go runtime, its stack, and the copies of a message.
func limitData(memory int) error {
	pages, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return nil //nolint:nilerr // only Linux counts mapped memory against this limit
	}
	var other, data int
	if _, err := fmt.Sscan(string(pages), &other, &other, &other, &other, &other, &data); err != nil {
		return err
	}
	return lower(unix.RLIMIT_DATA, uint64(data*os.Getpagesize()+4*memory+2*maxStack))
}

func lower(resource int, to uint64) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(resource, &limit); err != nil {
		return err
	}
	limit.Max = least(limit.Max, to)
	limit.Cur = limit.Max
	return unix.Setrlimit(resource, &limit)
}

// least is generic as FreeBSD's limits are signed.
func least[T int64 | uint64](a T, b uint64) T { return min(a, T(b)) }
