// Package names matches, splits and suggests names.
package names
