package service

import "github.com/toolfab/toolfab/internal/base/rawjson"

// Published is a tool or a prompt as the gateway shows it.
type Published struct {
	// Name is the published name. Task is the name that Service knows it by.
	Name, Service, Task string
	// Def is the definition as the MCP door shows it.
	Def rawjson.Object
	// The effective rules: the author's, then the inventory's.
	Guardrails       []Guardrail
	ResultGuardrails []ResultGuardrail
}
