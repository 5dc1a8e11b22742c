package inventory

import (
	"os"
	"path/filepath"
)

// StateVariable names the environment variable that moves the state folder.
const StateVariable = "TOOLFAB_STATE_DIR"

const stateFolder = ".toolfab"

// AddressFile is where the process that holds a state folder tells the others
// how to reach it. It removes the file when it stops.
func AddressFile(stateDir string) string { return filepath.Join(stateDir, "broker.address") }

// Served reports whether a process holds the state beside a folder's
// inventories, or did until it was killed.
func Served(dir string) bool {
	_, err := os.Stat(AddressFile(filepath.Join(dir, stateFolder)))
	return err == nil
}
