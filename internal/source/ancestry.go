package source

import (
	"os"
	"path/filepath"
	"slices"
)

// ancestry names the variable that lists the inventories whose servers this
// process descends from. A server built on Toolfab starts in its inventory's
// folder, where it would otherwise find that inventory and start itself for ever.
const ancestry = "TOOLFAB_PARENT_INVENTORIES"

func ancestryOf(inventoryPath string) string {
	return ancestry + "=" + inventoryPath + string(filepath.ListSeparator) + os.Getenv(ancestry)
}

// StartedBy reports whether this process descends from a server of an inventory.
func StartedBy(inventoryPath string) bool {
	file, err := os.Stat(inventoryPath)
	return err == nil && slices.ContainsFunc(filepath.SplitList(os.Getenv(ancestry)), func(path string) bool {
		parent, err := os.Stat(path)
		return err == nil && os.SameFile(file, parent)
	})
}
