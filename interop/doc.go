// Package interop checks Toolfab against outside programs: real servers,
// clients, a browser and the official conformance suite. Its tests need the
// build tag interop and the programs that .ci/peers installs, and fail when one
// is missing.
package interop
