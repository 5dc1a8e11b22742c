package jobs

// SetMaxJobs lets a test fill a dispatcher with a few jobs.
func (d *Dispatcher) SetMaxJobs(n int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.backlog.size = n
}

// Deferred counts the jobs of a service that wait to be recalled.
func (d *Dispatcher) Deferred(service string) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.backlog.deferred[service])
}
