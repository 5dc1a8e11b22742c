package service

// Lacks is the error for a request that a service of tools alone cannot answer.
func (c *Catalog) Lacks(req *Request) *Error {
	switch req.Method {
	case CallTool:
		return Unknown("tool", req.Name, c.ToolNames())
	case GetPrompt:
		return Unknown("prompt", req.Name, nil)
	case ReadResource, Subscribe:
		return Unknown("resource", req.Name, nil)
	}
	return Errorf(CodeMethodNotFound, "%s does not answer %s", req.Service, req.Method)
}
