package service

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
