// Package sandbox confines a program, with no container and no root.
//
// The program gets namespaces of its own, in which only the files that it may
// use exist, and whose one way out is a proxy in this process. Landlock and a
// filter of system calls close what the namespaces leave open. A copy of this
// executable sets that up, and stays as the sandbox's first process.
package sandbox

import (
	"fmt"
	"os/exec"

	"github.com/toolfab/toolfab/internal/base/hostrule"
	"github.com/toolfab/toolfab/internal/inventory"
)

// A Sandbox is a launcher of the programs of one service.
type Sandbox struct {
	spec  inventory.Sandbox
	hosts hostrule.List
	id    string
	// words are the arguments that the inventory fixes, as opposed to a caller.
	words []string
	// Frozen lists the folders under write in which no entry can be made,
	// since they lead to something private.
	Frozen []string
}

// New tries a sandbox out, and fails if this system cannot enforce it. The id
// tells its cache from other services', and words are the programs' fixed arguments.
func New(spec inventory.Sandbox, id string, words []string) (*Sandbox, error) {
	hosts, err := hostrule.Parse(spec.Network)
	if err != nil {
		return nil, err
	}
	s := &Sandbox{spec: spec, hosts: hosts, id: id, words: words}
	if err := s.try(); err != nil {
		return nil, fmt.Errorf("sandbox: %w", err)
	}
	return s, nil
}

// Launch starts a command in a sandbox of its own.
func (s *Sandbox) Launch(cmd *exec.Cmd) (release func(), err error) {
	if release, err = s.launch(cmd); err != nil {
		return nil, fmt.Errorf("sandbox: %w", err)
	}
	return release, nil
}
