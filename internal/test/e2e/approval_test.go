package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/cli/shell"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/gateway/audit"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/tool"
)

// A rollout is an app that notes each call that reaches it.
type rollout struct {
	mu    sync.Mutex
	calls []string
}

func (*rollout) Name() string { return "rollout" }

func (r *rollout) ListTools() []*tool.Tool {
	type target struct {
		Env    string `json:"env"`
		Force  bool   `json:"force,omitempty" default:"true"`
		DryRun bool   `json:"dry_run,omitempty"`
	}
	return []*tool.Tool{tool.Func(func(_ context.Context, in target) (string, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.calls = append(r.calls, fmt.Sprint(in.Env, " ", in.DryRun))
		if in.Env == "huge" {
			return strings.Repeat("é", 1<<20), nil
		}
		return "changes " + in.Env + " with password hunter2", nil
	}, "Deploy.", tool.Name("deploy"))}
}

func (r *rollout) received() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.calls, ", ")
}

// approving makes root an admin, and sends away a plain call that is held.
func approving(rule string) string {
	return strings.Replace(tasking("", rule), "tokens: true", "tokens: true, admins: [root]", 1) + "  approval: {wait: 20ms}\n"
}

const deployNeedsLee = "{task: deploy, action: approve, approvers: [lee]}"

// leave makes a plain call that outlasts gateway.approval.wait, and returns its approval.
func (g *gateway) leave(args string, token []string) string {
	g.t.Helper()
	_, rest, _ := strings.Cut(g.expect("POST /api/rollout/deploy", args, http.StatusForbidden, "Make the same call again", token...), "awaits approval ")
	id, _, _ := strings.Cut(rest, ".")
	return id
}

// sees waits until a route's answer has a text.
func (g *gateway) sees(path, part string, token []string) (body string) {
	g.t.Helper()
	for start := time.Now(); time.Since(start) < 20*time.Second; time.Sleep(10 * time.Millisecond) {
		if _, body, _ = g.send(http.MethodGet, path, "", token...); strings.Contains(body, part) {
			return body
		}
	}
	g.t.Fatalf("%s never had %s: %s", path, part, body)
	return ""
}

// rows stops a gateway, and sums up its audit log as toolfab audit would.
func rows(g *gateway) string {
	g.Shutdown(g.t.Context())
	var lines []string
	for e, err := range audit.Rows(audit.FilesOf(g.Inventory()).Events()) {
		check(g.t, err)
		if e.Preview {
			e.Outcome = "preview " + e.Outcome
		}
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprintln(e.Outcome, e.Decision, e.Approver, e.WithdrawnBy)), " "))
	}
	return strings.Join(lines, ", ")
}

func TestADecisionKeepsTheCallsArgumentsInItsRow(t *testing.T) {
	t.Parallel()
	g := serve(t, approving(deployNeedsLee)+"  audit: {arguments: true}\n", new(rollout))
	g.decide(g.leave(`{"env":"a"}`, g.bearer("ann")), "approve", http.StatusOK)
	row := g.sees("/console/calls", `"approver":"lee"`, g.bearer("root", "root"))
	contains(t, row, `"arguments":{"env":"a"}`, `"client":"Go-http-client`)
}

func TestHeldCallIsOneRowWithWhoDecidedWhat(t *testing.T) {
	t.Parallel()
	app := new(rollout)
	g := serve(t, approving(deployNeedsLee), app)
	ann, lee, root := g.bearer("ann"), g.bearer("lee"), g.bearer("root", "root")

	g.expect("POST /api/rollout/deploy", `{"env":7}`, http.StatusBadRequest, "invalid arguments", ann...)
	id := g.leave(`{"env":"a"}`, ann)
	same(t, g.leave(`{"env":"a"}`, ann), id)
	g.expect("GET /approvals", "", http.StatusOK, `"arguments":{"env":"a"},"defaults":{"force":true}`, lee...)
	g.decide(id, "approve", http.StatusOK)
	g.expect("GET /approvals", "", http.StatusOK, `"status":"approved"`, lee...)
	g.expect("POST /api/rollout/deploy", `{"env":"a"}`, http.StatusOK, "changes a", ann...)
	g.expect("GET /approvals/"+id, "", http.StatusOK, `"decided_by":"lee"`, ann...)
	g.expect("GET /approvals/"+id, "", http.StatusNotFound, "", root...)

	id = g.leave(`{"env":"denied","force":null}`, ann)
	g.expect("GET /approvals/"+id, "", http.StatusOK, `"defaults":{"force":true}`, lee...)
	g.decide(id, "deny", http.StatusOK)

	id = g.leave(`{"env":"revoked"}`, ann)
	g.decide(id, "approve", http.StatusOK)
	g.decide(id, "deny", http.StatusOK)
	g.expect("POST /api/rollout/deploy", `{"env":"revoked"}`, http.StatusForbidden, "lee denied", ann...)

	id = g.leave(`{"env":"withdrawn"}`, ann)
	g.expect("POST /approvals/"+id+"/deny", "{}", http.StatusOK, `"withdrawn":true`, ann...)
	if again := g.leave(`{"env":"withdrawn"}`, ann); again == id || again == "" {
		t.Errorf("after a withdrawal the call awaits %q", again)
	}

	var calls struct{ Running, Ended []audit.Event }
	check(t, json.Unmarshal([]byte(g.expect("GET /console/calls", "", http.StatusOK, "", root...)), &calls))
	if len(calls.Running) != 0 || len(calls.Ended) != 6 {
		t.Errorf("the console has %+v", calls)
	}
	same(t, app.received(), "a false")
	same(t, rows(g), "bad_arguments, ok approved lee, denied denied lee, denied denied lee, cancelled withdrawn ann, held")
}

func TestCancellingWithdrawsTheRequest(t *testing.T) {
	t.Parallel()
	app := new(rollout)
	g := serve(t, approving(deployNeedsLee), app)
	token, root := g.bearer("ann"), g.bearer("root", "root")
	ann := g.agent(token...)

	task := ann.begin("rollout_deploy", `{"env":"a"}`)
	id := ann.approvalOf(task)
	check(t, g.Jobs().Cancel(t.Context(), task))
	g.sees("/approvals/"+id, `"withdrawn":true`, token)
	g.decide(id, "approve", http.StatusConflict)
	g.sees("/console/calls", `"running":[]`, root)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, g.url+"/api/rollout/deploy", strings.NewReader(`{"env":"a"}`))
	check(t, err)
	req.Header = http.Header{token[0]: {token[1]}, "Content-Type": {"application/json"}, "Toolfab-Attended": {"true"}}
	go http.DefaultClient.Do(req) //nolint:errcheck // it is cancelled
	g.sees("/approvals", `"pending"`, token)
	g.sees("/console/calls", `"needs_approval":true`, root)
	cancel()
	g.sees("/approvals", `{"approvals":[]}`, token)

	same(t, app.received(), "")
	same(t, rows(g), "cancelled withdrawn, cancelled withdrawn ann")
}

func TestApprovalIsJudgedAtTheMomentOfRunning(t *testing.T) {
	t.Parallel()
	app := new(rollout)
	g := serve(t, approving(deployNeedsLee), app)
	ann, bob, lee := g.bearer("ann"), g.bearer("bob"), g.bearer("lee")

	tokens, err := auth.OpenTokens(g.Broker())
	check(t, err)
	defer tokens.Close()
	task := g.agent(bob...).begin("rollout_deploy", `{"env":"bob"}`)
	id := g.agent(bob...).approvalOf(task)
	_, err = tokens.Delete(t.Context(), auth.TokenMatch{User: "bob"})
	check(t, err)
	g.decide(id, "approve", http.StatusOK)
	job, err := g.Jobs().Wait(t.Context(), task, nil)
	check(t, err)
	contains(t, job.Runs[0].Reply.Text(), "bob no longer has a token")

	early, late := g.leave(`{"env":"early"}`, ann), g.leave(`{"env":"late"}`, ann)
	g.decide(early, "approve", http.StatusOK)
	g.write(approving(strings.Replace(deployNeedsLee, "lee", "max", 1)))
	check(t, g.Reload(t.Context()))
	g.expect("GET /approvals", "", http.StatusOK, `{"approvals":[]}`, lee...)
	g.decide(late, "approve", http.StatusForbidden)
	g.expect("POST /approvals/"+late+"/approve", "{}", http.StatusOK, "approved", g.bearer("max")...)
	g.expect("POST /api/rollout/deploy", `{"env":"early"}`, http.StatusForbidden, "lee is no longer among its approvers", ann...)
	same(t, app.received(), "")
	g.expect("POST /api/rollout/deploy", `{"env":"late"}`, http.StatusOK, "changes late", ann...)
	g.expect("GET /approvals", "", http.StatusOK, `{"approvals":[]}`, ann...)
	g.expect("POST /approvals/"+late+"/deny", "{}", http.StatusConflict, "can no longer be used or revoked", ann...)
}

func TestApprovalLapsesIfTheDefaultsChange(t *testing.T) {
	t.Parallel()
	app := new(rollout)
	defaulting := func(env string) string {
		overrides := "    overrides: [{service: rollout, task: deploy, args: {env: {default: " + env + "}}}]\n    policy:"
		return strings.Replace(approving(deployNeedsLee), "    policy:", overrides, 1)
	}
	g := serve(t, defaulting("test"), app)
	token := g.bearer("ann")
	ann := g.agent(token...)
	g.decide(g.leave("{}", token), "approve", http.StatusOK)
	task := ann.begin("rollout_deploy", `{"force":false}`)

	g.write(defaulting("prod"))
	check(t, g.Reload(t.Context()))
	g.expect("POST /api/rollout/deploy", "{}", http.StatusForbidden, "have changed since", token...)
	g.decide(ann.approvalOf(task), "approve", http.StatusOK)
	ann.until(task, "have changed since")
	same(t, app.received(), "")

	task = ann.begin("rollout_deploy", "{}")
	g.decide(ann.approvalOf(task), "approve", http.StatusOK)
	ann.until(task, "changes prod")
}

func TestPreview(t *testing.T) {
	t.Parallel()
	app := new(rollout)
	previewed := strings.Replace(deployNeedsLee, "}", ", preview: {dry_run: true}}", 1)
	g := serve(t, approving(previewed), app)
	ann, lee := g.bearer("ann"), g.bearer("lee")
	previewOf := func(id string) approval.Preview {
		var info approval.Info
		g.sees("/approvals", id, lee) // it is listed once its preview has ended
		check(t, json.Unmarshal([]byte(g.expect("GET /approvals/"+id, "", http.StatusOK, `"preview"`, lee...)), &info))
		return *info.Preview
	}

	id := g.leave(`{"env":"a","dry_run":false}`, ann)
	g.leave(`{"env":"a","dry_run":false}`, ann)
	if p := previewOf(id); p.Failed || !strings.Contains(p.Text, "changes a") || strings.Contains(p.Text, "hunter2") {
		t.Errorf("the preview is %+v", p)
	}
	if own := g.expect("GET /approvals", "", http.StatusOK, id, ann...); strings.Contains(own, "changes a") {
		t.Errorf("the caller sees the preview: %s", own)
	}
	g.decide(id, "approve", http.StatusOK)
	g.expect("POST /api/rollout/deploy", `{"env":"a","dry_run":false}`, http.StatusOK, "changes a", ann...)

	if p := previewOf(g.leave(`{"env":"huge"}`, ann)); !p.Truncated || len(p.Text) > 32<<10 {
		t.Errorf("the preview has %d bytes", len(p.Text))
	}
	g.write(approving(strings.Replace(previewed, "dry_run", "dryrun", 1)))
	check(t, g.Reload(t.Context()))
	if p := previewOf(g.leave(`{"env":"b"}`, ann)); !p.Failed || !strings.Contains(p.Text, `does not declare "dryrun"`) {
		t.Errorf("the preview is %+v", p)
	}
	same(t, app.received(), "a true, a false, huge true")
	got := strings.Split(rows(g), ", ")
	slices.Sort(got) // a preview may end before or after its call's wait
	same(t, strings.Join(got, ", "), "held, held, ok approved lee, preview ok, preview ok")
}

func TestConsoleFollowsTasksThatAnotherGatewaySettles(t *testing.T) {
	t.Parallel()
	d := newDepot()
	join, text := hub(t, d), approving(needsLee)
	first, second := join(text), join(text)
	ann, root := first.agent(first.bearer("ann")...), first.bearer("root", "root")
	for n := range 8 { // either gateway may be the one to settle each
		second.decide(ann.approvalOf(ann.begin("depot_load", fmt.Sprintf(`{"count":%d}`, n))), "deny", http.StatusOK)
	}
	running := ann.begin("depot_load", "{}")
	second.decide(ann.approvalOf(running), "approve", http.StatusOK)
	receive(t, d.started)
	if calls := first.sees("/console/calls", `"running":[]`, root); strings.Count(calls, `"decision":"denied"`) != 8 {
		t.Errorf("the calls are %s", calls)
	}

	stored, err := os.ReadFile(first.path)
	check(t, err)
	first.write("# The rule moves down a line.\n" + string(stored))
	check(t, first.Reload(t.Context()))
	contains(t, first.sees("/console/jobs", `"outcome":"denied"`, root), `"rule":"policy at inventory.yaml:9","approval"`)
	for range 55 {
		_, err := first.Jobs().Run(t.Context(), jobs.Operator("depot", "crates", []byte("{}"), false), nil)
		check(t, err)
	}
	for _, g := range []*gateway{first, second} {
		g.sees("/console/jobs", running, root)
	}
	for _, chosen := range []bool{false, true} {
		list, err := shell.ListJobs(t.Context(), first.Jobs(), 50, chosen)
		check(t, err)
		if listed := slices.ContainsFunc(list, func(j *jobs.Job) bool { return j.ID == running }); listed == chosen {
			t.Errorf("with a chosen limit %v, the running job is listed: %v", chosen, listed)
		}
	}
	d.finish <- "loaded"
	if calls := first.sees("/console/calls", `"outcome":"ok"`, root); strings.Count(calls, running) != 1 {
		t.Errorf("the calls are %s", calls)
	}
}

func TestApproversSeeWhatOverridesAdd(t *testing.T) {
	t.Setenv("ROLLOUT_ENV", "a-secret-place")
	const overrides = `    overrides: [{service: rollout, task: deploy, args: {env: {value: "${ROLLOUT_ENV}"}, dry_run: {default: false}}}]
    policy:`
	g := serve(t, strings.Replace(approving(deployNeedsLee), "    policy:", overrides, 1), new(rollout))
	ann := g.bearer("ann")
	g.leave("{}", ann)
	shown := g.expect("GET /approvals", "", http.StatusOK, `"defaults":{"dry_run":false,"env":`, g.bearer("lee")...)
	if own := g.expect("GET /approvals", "", http.StatusOK, "pending", ann...); strings.Contains(shown, "a-secret-place") || strings.Contains(own, "defaults") {
		t.Errorf("the approver sees %s, and the caller %s", shown, own)
	}
}
