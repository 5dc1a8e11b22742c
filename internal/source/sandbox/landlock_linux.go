package sandbox

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Landlock is called directly. go-landlock restricts every thread of a process,
// and for that brings cgo into any program that links it. One thread is enough here.

// The versions of Landlock that first let files move between folders, and first guard Unix sockets.
const landlockNeeded, landlockSockets = 2, 9

const (
	reading    = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	usingFile  = unix.LANDLOCK_ACCESS_FS_EXECUTE | unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
	usingFiles = unix.LANDLOCK_ACCESS_FS_TRUNCATE<<1 - 1 // every right up to that one
)

// landlockVersion is zero if Landlock is off.
func landlockVersion() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// guarded are the rights that a version of Landlock can withhold.
func guarded(version int) uint64 {
	rights := uint64(unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1)
	for since, right := range map[int]uint64{
		3: unix.LANDLOCK_ACCESS_FS_TRUNCATE, 5: unix.LANDLOCK_ACCESS_FS_IOCTL_DEV, landlockSockets: unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX,
	} {
		if version >= since {
			rights |= right
		}
	}
	return rights
}

// restrictPaths lets this thread read all that is mounted, and write only where a mount says so.
func restrictPaths(version int, mounts []mount) error {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: guarded(version)}
	rules, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr.Handled_access_fs), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(rules))
	if err := allowPath(rules, "/", reading); err != nil {
		return err
	}
	for _, m := range mounts {
		var info unix.Stat_t
		if !m.Write && m.Kind != device || unix.Stat(m.Path, &info) != nil {
			continue
		}
		rights := uint64(usingFile)
		if info.Mode&unix.S_IFMT == unix.S_IFDIR {
			rights = usingFiles
		}
		if err := allowPath(rules, m.Path, rights&attr.Handled_access_fs); err != nil {
			return err
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, rules, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

func allowPath(rules uintptr, path string, rights uint64) error {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(fd)}
	if _, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, rules, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0); errno != 0 {
		return errno
	}
	return nil
}
