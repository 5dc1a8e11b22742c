package broker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/robustio"

	"github.com/toolfab/toolfab/internal/base/textfile"
)

// stateVersion is the layout of the state folder.
const stateVersion = 1

// The files of the state folder.
const (
	versionFile = "version"
	tokenFile   = "broker.token"
	lockFile    = "broker.lock"
)

// Prepare creates a state folder that only its owner can read, and refuses
// one that a later release wrote.
func Prepare(dir string) error {
	if dir == "" {
		return errors.New("a broker needs a state folder: use an inventory file, or set TOOLFAB_STATE_DIR")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("creating the state folder (TOOLFAB_STATE_DIR moves it): %w", err)
	}
	text, err := readOrCreate(filepath.Join(dir, versionFile), strconv.Itoa(stateVersion))
	if err != nil {
		return fmt.Errorf("writing to the state folder (TOOLFAB_STATE_DIR moves it): %w", err)
	}
	if version, err := strconv.Atoi(text); err != nil || version > stateVersion {
		return fmt.Errorf("the state folder %s has version %.20q, and this release reads version %d: upgrade toolfab", dir, text, stateVersion)
	}
	// A volume that belongs to another user refuses this; what is inside is private all the same.
	_ = os.Chmod(dir, 0o700)
	return nil
}

// readOrCreate gives processes that race to create a file the same text.
func readOrCreate(path, text string) (string, error) {
	data, err := robustio.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := textfile.Create(path, []byte(text+"\n")); err != nil {
			return "", err
		}
		data, err = robustio.ReadFile(path)
	}
	if err == nil && len(data) == 0 { // what a power loss leaves of a new file
		return text, textfile.Replace(path, []byte(text+"\n"), false)
	}
	return strings.TrimSpace(string(data)), err
}
