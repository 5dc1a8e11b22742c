//go:build race

package faults

// memoryFactor allows for the race detector, whose memory no Go limit covers.
const memoryFactor = 10
