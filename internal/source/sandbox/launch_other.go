//go:build !linux

package sandbox

import (
	"errors"
	"os/exec"
)

var errSystem = errors.New("only Linux can enforce it: run the service on a Linux worker, or remove the key")

func (*Sandbox) try() error { return errSystem }

func (*Sandbox) launch(*exec.Cmd) (func(), error) { return nil, errSystem }
