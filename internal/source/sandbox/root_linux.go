package sandbox

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

//go:embed fetch.cjs
var nodeFetch string

// While the keeper builds the sandbox's root, it sees it beside the machine's.
const oldRoot, newRoot = "/old", "/new"

// buildRoot leaves this process with no files but the mounts, which are sorted by path.
func buildRoot(mounts []mount) error {
	if err := inOrder(
		func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") },
		func() error { return unix.Mount("tmpfs", "/dev", "tmpfs", 0, "") },
		func() error { return errors.Join(os.Mkdir("/dev"+oldRoot, 0o700), os.Mkdir("/dev"+newRoot, 0o700)) },
		func() error { return unix.PivotRoot("/dev", "/dev"+oldRoot) },
		func() error { return unix.Mount("tmpfs", newRoot, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755") },
	); err != nil {
		return fmt.Errorf("%s (its root folder: %w)", needNamespaces, err)
	}
	root, err := os.OpenRoot(newRoot)
	if err != nil {
		return err
	}
	defer root.Close()
	sealed := []string{"/"}
	for _, m := range mounts {
		if err := m.apply(root); err != nil {
			return fmt.Errorf("cannot provide %s: %w", m.Path, err)
		}
		if m.Kind == folder {
			sealed = append(sealed, m.Path)
		}
	}
	if err := root.WriteFile("."+nodePreload, []byte(nodeFetch), 0o444); err != nil {
		return err
	}
	for _, path := range sealed {
		if err := at(newRoot+path, func(fd int) error {
			return unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		}); err != nil {
			return fmt.Errorf("cannot make %s read-only: %w", path, err)
		}
	}
	return inOrder(
		func() error { return unix.Chdir(newRoot) },
		func() error { return unix.PivotRoot(".", ".") },
		func() error { return unix.Unmount(".", unix.MNT_DETACH) },
		func() error { return unix.Chdir("/") },
	)
}

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// at opens a path that holds no link. One that does was changed after the plan
// was made, perhaps by a sandbox that is running.
func at(path string, use func(fd int) error) error {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return use(fd)
}

func (m mount) apply(root *os.Root) error {
	if err := root.MkdirAll("."+filepath.Dir(m.Path), 0o755); err != nil {
		return err
	}
	switch m.Kind {
	case link:
		return unlessExists(root.Symlink(m.Source, "."+m.Path))
	case empty:
		return root.MkdirAll("."+m.Path, 0o755)
	case folder:
		return m.create(root, "tmpfs", unix.MOUNT_ATTR_NOEXEC, map[string]string{"mode": "755"})
	case scratch:
		return m.create(root, "tmpfs", 0, map[string]string{"mode": "1777", "size": "1g"})
	case processes:
		return m.create(root, "proc", unix.MOUNT_ATTR_NOEXEC|unix.MOUNT_ATTR_RDONLY, nil)
	}
	err := at(oldRoot+m.Source, func(fd int) error { return m.bind(root, fd) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil // removed meanwhile
	}
	return err
}

func unlessExists(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// create mounts a new file system.
func (m mount) create(root *os.Root, kind string, attributes int, options map[string]string) error {
	config, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(config)
	for key, value := range options {
		if err := unix.FsconfigSetString(config, key, value); err != nil {
			return err
		}
	}
	if err := unix.FsconfigCreate(config); err != nil {
		return err
	}
	tree, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, attributes|unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
	if err != nil {
		return fmt.Errorf("%w: a container that masks parts of /proc forbids this", err)
	}
	defer unix.Close(tree)
	return m.attach(root, tree, true)
}

// bind mounts one of the machine's files or folders, with all that is mounted under it.
func (m mount) bind(root *os.Root, source int) error {
	tree, err := unix.OpenTree(source, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID}
	if m.Kind != device {
		attributes.Attr_set |= unix.MOUNT_ATTR_NODEV
	}
	if !m.Write {
		attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	var stat unix.Stat_t
	if err := errors.Join(unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attributes), unix.Fstat(tree, &stat)); err != nil {
		return err
	}
	return m.attach(root, tree, stat.Mode&unix.S_IFMT == unix.S_IFDIR)
}

func (m mount) attach(root *os.Root, tree int, isDir bool) error {
	var err error
	if isDir {
		err = root.Mkdir("."+m.Path, 0o755)
	} else if _, err = root.Lstat("." + m.Path); err != nil {
		err = root.WriteFile("."+m.Path, nil, 0o444)
	}
	if unlessExists(err) != nil {
		return err
	}
	return at(newRoot+m.Path, func(fd int) error {
		return unix.MoveMount(tree, "", fd, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
	})
}
