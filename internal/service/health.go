package service

import "strings"

// A Check is the state of one part of a process, other than a service.
type Check struct {
	// Part names it in metrics and in get_status.
	Part string
	// Err is nil while it works.
	Err error
	// Problem says what a failure means, in words that anyone may read.
	Problem string
	// Vital means that a failure should take the gateway out of its load balancer.
	Vital bool
}

// Degraded is a state in reports, and never in a catalog: the service answers,
// but not all of it, or not as the inventory says.
const Degraded State = "degraded"

// A Finding is how a service is doing. Unlike its catalog, it covers what fails
// only once it is called.
type Finding struct {
	State State  `json:"state"`
	Error string `json:"error,omitempty"`
}

// Failing is the finding for a service of so many parts, of which some have the faults.
func Failing(faults []string, parts int) Finding {
	switch len(faults) {
	case 0:
		return Finding{State: Ready}
	case parts:
		return Finding{Down, strings.Join(faults, "; ")}
	}
	return Finding{Degraded, strings.Join(faults, "; ")}
}
