package term

import "github.com/spf13/cobra"

// This file has the flags that several groups of commands share.

// DefaultInventory is the file that commands read unless -i names another.
const DefaultInventory = "inventory.yaml"

// InventoryFlag gives a command, and those under it, the flag -i.
func InventoryFlag(cmd *cobra.Command, path *string) {
	cmd.PersistentFlags().StringVarP(path, "inventory", "i", DefaultInventory, "the inventory `file`")
	_ = cmd.MarkPersistentFlagFilename("inventory", "yaml", "yml", "json") // the flag exists
}
