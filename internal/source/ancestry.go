package source

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/service"
)

// Ancestry is the variables that tell a server which service started it. One
// that is built on Toolfab starts in that inventory's folder, where it would
// otherwise find the inventory and start itself for ever.
func Ancestry(inventoryPath, name string) []string {
	prepend := func(variable, value string) string {
		return variable + "=" + value + string(filepath.ListSeparator) + os.Getenv(variable)
	}
	return []string{prepend(proc.ParentInventories, inventoryPath), prepend(proc.ParentServices, name)}
}

// A Loop is how this process descends from a server of the inventory that it is to serve.
type Loop struct {
	// Inventories goes from that one, through those in between, back to it.
	Inventories []string
	// Start is its service that led here. The ID is empty if that is not known.
	Start service.Hop
}

// StartedBy is nil unless this process descends from a server of an inventory.
func StartedBy(inventoryPath string) *Loop {
	file, err := os.Stat(inventoryPath)
	if err != nil {
		return nil
	}
	parents := filepath.SplitList(os.Getenv(proc.ParentInventories))
	i := slices.IndexFunc(parents, func(path string) bool {
		parent, err := os.Stat(path)
		return err == nil && os.SameFile(file, parent)
	})
	if i < 0 {
		return nil
	}
	loop := &Loop{Inventories: append([]string{parents[i]}, parents[:i+1]...)}
	slices.Reverse(loop.Inventories)
	if names := filepath.SplitList(os.Getenv(proc.ParentServices)); i < len(names) && names[i] != "" {
		loop.Start = service.Hop{ID: serviceID(parents[i], names[i]), Path: names[i]}
	}
	return loop
}

// serviceID is the same in every process that runs a service of one inventory
// on one machine, so that toolfab check finds the loop of a running gateway.
func serviceID(inventoryPath, name string) string {
	host, _ := os.Hostname() // the path and the name tell most services apart
	return fmt.Sprintf("%.12x", sha256.Sum256([]byte(host+"\x00"+inventoryPath+"\x00"+name)))
}
