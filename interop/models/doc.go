// Package models checks tool definitions, calls and results against the types
// of the model APIs' own Go libraries. It calls no model. It is a module of
// its own so that Toolfab's users do not inherit those libraries: run
// go test in this folder.
package models
