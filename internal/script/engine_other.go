//go:build !((linux || darwin || windows || freebsd) && (amd64 || arm64))

package script

const hasEngine = false
