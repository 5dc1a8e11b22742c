package sandbox

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// restrict takes from this thread, and so from the program, all that the sandbox does not allow.
func restrict(mounts []mount) error {
	version := landlockVersion()
	if version < landlockNeeded {
		return errors.New("it needs Linux 5.19 or later with Landlock on: add landlock to the kernel's lsm= setting, or remove the key")
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	// What an older Landlock lacks, the read-only mounts and the filter make up for.
	if err := restrictPaths(version, mounts); err != nil {
		return fmt.Errorf("cannot apply Landlock: %w", err)
	}
	if err := filterCalls(version >= landlockSockets); err != nil {
		return fmt.Errorf("cannot filter system calls: %w", err)
	}
	return dropCapabilities()
}

func dropCapabilities() error {
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			break // past the last
		} else if err != nil {
			return err
		}
	}
	var none [2]unix.CapUserData
	// The keeper's other threads keep theirs, so the program must not be able to trace it.
	return errors.Join(unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]), unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// filterCalls refuses the system calls that reach past the namespaces: the
// user's keyrings, sockets such as a virtual machine's to its host, and
// io_uring, which would go round this filter. Unix sockets reach out through
// any listed folder, so they are allowed only where Landlock guards them.
func filterCalls(unixSockets bool) error {
	architecture, known := map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64, "riscv64": unix.AUDIT_ARCH_RISCV64}[runtime.GOARCH]
	if !known {
		return errors.New("it needs amd64, arm64 or riscv64")
	}
	const (
		number, arch, first, second = 0, 4, 16, 24 // in struct seccomp_data
		x32                         = 1 << 30
		allow, absent, refuse       = unix.SECCOMP_RET_ALLOW, unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS), unix.SECCOMP_RET_ERRNO | uint32(unix.EACCES)
	)
	var program []unix.SockFilter
	add := func(code uint16, k uint32, skipIf, skipUnless uint8) {
		program = append(program, unix.SockFilter{Code: code, K: k, Jt: skipIf, Jf: skipUnless})
	}
	load := func(offset uint32) { add(unix.BPF_LD|unix.BPF_W|unix.BPF_ABS, offset, 0, 0) }
	answer := func(verdict uint32) { add(unix.BPF_RET, verdict, 0, 0) }
	when := func(value, verdict uint32) {
		add(unix.BPF_JMP|unix.BPF_JEQ, value, 0, 1)
		answer(verdict)
	}
	load(arch)
	add(unix.BPF_JMP|unix.BPF_JEQ, architecture, 1, 0)
	answer(absent)
	load(number)
	add(unix.BPF_JMP|unix.BPF_JGE, x32, 0, 1)
	answer(absent)
	for _, call := range []uint32{unix.SYS_IO_URING_SETUP, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY} {
		when(call, absent)
	}
	if !unixSockets { // a pair for datagrams can send to any path
		add(unix.BPF_JMP|unix.BPF_JEQ, unix.SYS_SOCKETPAIR, 0, 7)
		load(second)
		add(unix.BPF_ALU|unix.BPF_AND, 0xf, 0, 0)
		when(unix.SOCK_STREAM, allow)
		when(unix.SOCK_SEQPACKET, allow)
		answer(refuse)
	}
	add(unix.BPF_JMP|unix.BPF_JEQ, unix.SYS_SOCKET, 1, 0)
	answer(allow)
	load(first)
	for _, family := range []uint32{unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK} {
		when(family, allow)
	}
	if unixSockets {
		when(unix.AF_UNIX, allow)
	}
	answer(refuse)
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&filter))); errno != 0 {
		return errno
	}
	return nil
}
