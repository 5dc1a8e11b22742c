// Package faults has no code, only the tests that kill real workers, hubs and
// NATS servers while jobs are under way.
package faults
