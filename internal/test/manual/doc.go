// Package manual holds only tests, which keep the README and the docs true:
// they load each inventory, follow each link and run each command shown.
package manual
