// Command toolfab defines, runs, guards and calls tools for AI agents.
package main

import "github.com/toolfab/toolfab"

func main() { toolfab.Main() }
