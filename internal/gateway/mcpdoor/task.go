package mcpdoor

import (
	"context"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// Tasks answers the methods of the Tasks extension, for a task's owner only.
type Tasks interface {
	Get(ctx context.Context, c service.Caller, id string) (rawjson.Object, error)
	Update(ctx context.Context, c service.Caller, id string, answers rawjson.Object) error
	Cancel(ctx context.Context, c service.Caller, id string) error
}

// UseTasks has the door offer the extension, unless tasks is nil. It must come
// before the first request.
func (d *Door) UseTasks(tasks Tasks) { d.tasks = tasks }

// takesTasks is false in the session era, which the extension is not defined for.
func (x *exchange) takesTasks() bool { return x.stateless() && mcp.HasTasks(x.capabilities) }

func (d *Door) task(ctx context.Context, x *exchange) (rawjson.Object, error) {
	switch id, answers := x.Body.Text("taskId"), x.Body.Get("inputResponses"); {
	case d.tasks == nil:
		return d.dispatch(ctx, x)
	case !x.takesTasks():
		return nil, mcp.NeedsTasks(x.Method)
	case id == "":
		return nil, service.Errorf(service.CodeInvalidParams, "%s needs a taskId", x.Method)
	case x.Method == mcp.GetTask:
		return d.tasks.Get(ctx, x.caller, id)
	case x.Method == mcp.CancelTask:
		return nil, d.tasks.Cancel(ctx, x.caller, id)
	case !rawjson.IsObject(answers):
		return nil, service.Errorf(service.CodeInvalidParams, "inputResponses must be an object")
	default:
		return nil, d.tasks.Update(ctx, x.caller, id, x.Body.Object("inputResponses"))
	}
}
