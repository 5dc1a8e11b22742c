package mcp

import (
	"bytes"
	"encoding/json"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// The Tasks extension, and its member of a capabilities object.
const (
	Tasks           = "io.modelcontextprotocol/tasks"
	TasksCapability = `"extensions":{"` + Tasks + `":{}}`
)

// The methods of the Tasks extension.
const (
	GetTask    = "tasks/get"
	UpdateTask = "tasks/update"
	CancelTask = "tasks/cancel"
)

// The statuses of a task.
const (
	TaskWorking       = "working"
	TaskInputRequired = "input_required"
	TaskCompleted     = "completed"
	TaskFailed        = "failed"
	TaskCancelled     = "cancelled"
)

// HasTasks reports whether capabilities declare the Tasks extension.
func HasTasks(capabilities json.RawMessage) bool {
	if !bytes.Contains(capabilities, []byte("tasks")) {
		return false // without parsing, as every call asks
	}
	declared, _ := rawjson.Parse(capabilities)
	return rawjson.IsObject(declared.Object("extensions").Get(Tasks))
}

// WithTasks adds the Tasks extension to capabilities, which may be nil.
func WithTasks(capabilities json.RawMessage) json.RawMessage {
	declared, _ := rawjson.Parse(capabilities)
	return declared.With("extensions", declared.Object("extensions").With(Tasks, json.RawMessage("{}")).JSON()).JSON()
}

// NeedsTasks is the error for a client that lacks the extension.
func NeedsTasks(what string) *service.Error {
	err := service.Errorf(service.CodeMissingCapability, "%s needs a client of revision %s with the %s extension", what, Stateless, Tasks)
	err.Data = json.RawMessage(`{"requiredCapabilities":{` + TasksCapability + `}}`)
	return err
}
