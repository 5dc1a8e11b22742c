package service

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// An Outcome is how a call ended.
type Outcome string

// The outcomes of a call.
const (
	OK         Outcome = "ok"
	Failed     Outcome = "tool_error"    // the tool reported an error
	Invalid    Outcome = "bad_arguments" // they do not fit the schema
	Errored    Outcome = "error"         // a protocol error, or a timeout
	Cancelled  Outcome = "cancelled"     // the caller left
	Unanswered Outcome = "unanswered"    // the caller never answered a question
	Hidden     Outcome = "hidden"        // policy or the lock hides it from the caller
	Rejected   Outcome = "rejected"      // a guardrail refused its arguments
	Limited    Outcome = "rate_limited"  // over a rate limit
	Held       Outcome = "held"          // the caller left while it waited for approval
	Unused     Outcome = "approved"      // approved after the caller left, and not yet made again
	Joined     Outcome = "joined"        // an identical call used the approval
	Tasked     Outcome = "task"          // it went on as a task, whose job has the result
	Denied     Outcome = "denied"
	Expired    Outcome = "expired"
	Withheld   Outcome = "withheld" // it ran, but its result was not delivered
)

// Outcomes lists every outcome.
func Outcomes() []Outcome {
	return []Outcome{OK, Failed, Invalid, Errored, Cancelled, Unanswered, Hidden, Rejected, Limited, Held, Unused, Joined, Denied, Expired, Withheld, Tasked}
}

// A Decision is what became of a call's request for approval.
type Decision string

// The decisions. A request that expired undecided has none.
const (
	DecisionPending   Decision = "pending"
	DecisionApproved  Decision = "approved"
	DecisionDenied    Decision = "denied"
	DecisionWithdrawn Decision = "withdrawn"
)

// A Call is the gateway's one record of a call. It travels in [Request.Call],
// and only the goroutine that handles the current round may use it.
type Call struct {
	// The fields with JSON names last from round to round, in the sealed state.
	ID      string    `json:"id"`
	Started time.Time `json:"started"`
	// Round counts from zero.
	Round int `json:"round"`
	// Approval is its request for approval, which Approver approved or denied.
	Approval string   `json:"approval,omitempty"`
	Approver string   `json:"approver,omitempty"`
	Decision Decision `json:"decision,omitempty"`
	// WithdrawnBy is empty if the request was withdrawn by cancelling its job.
	WithdrawnBy string `json:"-"`
	// Job is the job that it goes on as, if it has become a task.
	Job string `json:"job,omitempty"`
	Asked

	Target `json:"-"`

	// Parent is the id of the script's call that made this one, or "".
	Parent string `json:"-"`

	// Hosts are those that a call to a devices service acts on. The judge selects
	// them once, and an approval keeps them.
	Hosts []string `json:"-"`
	// Workers are those that its approver was told of. It goes to no other.
	Workers []string `json:"-"`

	// Answering means that the request answers an earlier round's questions.
	// Resumed means that it is the first to do so: a repeat counts as a new call.
	Answering bool `json:"-"`
	Resumed   bool `json:"-"`
	// Granted means that it has just claimed its approval, and enters the chain again.
	Granted bool `json:"-"`
	// Consent is who approved it, once it is granted.
	Consent Consent `json:"-"`
	// Preview means that it runs to show an approver what a held call would do.
	Preview bool `json:"-"`
	// Personal means that the gateway lends it its user's credentials.
	Personal bool `json:"-"`
	// Handover, if set, makes a job of the call should it turn out slow.
	Handover *Handover `json:"-"`

	// Verdict is that of the judge on this round.
	Verdict Verdict `json:"-"`
	// Rule is the rule that decided it. Outcome is set only by a step that ends it.
	Rule     string        `json:"-"`
	Outcome  Outcome       `json:"-"`
	Redacted []string      `json:"-"`
	Observed []Observation `json:"-"`
	// Audited means that its audit line has been written, or is another's to write.
	Audited bool `json:"-"`
	// Repeat means that another gateway writes the line, and this one only tells its listeners.
	Repeat bool `json:"-"`
}

// A Consent is an approver, and the approvers of the rule when they agreed.
type Consent struct {
	By        Caller
	Approvers []string
	// Shown is from [Hold.Shown], when the request was made.
	Shown string
}

// Grant readies a call that has claimed its approval to enter the chain again,
// which then looks up the tool and the rules of that moment.
func (c *Call) Grant() { c.Granted, c.Rules = true, nil }

// Asked says where a call that has asked a question goes on.
type Asked struct {
	// Worker is the one that asked, and State is the service's own.
	Worker string `json:"worker,omitempty"`
	State  string `json:"state,omitempty"`
	// Parked means that the call still runs there, and must be answered or abandoned.
	Parked bool `json:"parked,omitempty"`
}

// A Target is what a request names, and the rules about it. The chain looks
// them up once, so that every step sees the same.
type Target struct {
	// Service is nil if no worker has it now. Catalog is never nil.
	Service Service
	Catalog *Catalog
	// Tool is the tool itself, or the one that a prompt belongs to. It may be nil.
	Tool  *Tool
	Rules Judge
	// Exact keeps the call from the workers that define Tool otherwise.
	Exact bool
	// Tasks is the tool's support for tasks, after the inventory's word on it.
	Tasks TaskSupport
}

// A Judge holds the rules that cover one target and one caller. It is pure: the
// same request at the same time gets the same verdict.
type Judge interface {
	Judge(req *Request, now time.Time) Verdict
	// Visibility is the verdict for a list, which knows no arguments and no time.
	Visibility() Verdict
}

// A Verdict is what the rules make of a request, before rate limits and approval.
type Verdict struct {
	// Rule is the rule that decided, or "" if none matched.
	Rule string
	// Hidden means that the caller may not know of what it named.
	Hidden bool
	// Refusal is set if the request is rejected, and Reason tells the caller why.
	Refusal Refusal
	Reason  string
	// Approvers are set if it needs approval.
	Approvers []string
	// Preview is the arguments that make a dry run of the call, if the rule has any.
	Preview json.RawMessage
	// Args are the arguments as the tool gets them. They may hold a secret.
	Args json.RawMessage
	// Hosts are those that its filters select, if the tool is a devices service's.
	Hosts []string
	// Observed is what the rules that only observe would have done.
	Observed []Observation
}

// An Observation is what a rule with mode: observe would have done to a call.
type Observation struct {
	Rule string `json:"rule"`
	// Would is allow, reject, approve, rate_limit, redact, keep or withhold.
	Would string `json:"would"`
}

// Stops reports whether the request may not go on.
func (v Verdict) Stops() bool { return v.Hidden || v.Refusal != "" }

// A Hold is what a rule demands before a call may run.
type Hold struct {
	Rule      string
	Approvers []string
	// Expire is how long the approval stands, and Webhook is told of a new one.
	Expire  time.Duration
	Webhook string
	// Wait is how long a caller is kept waiting, or zero for no limit.
	Wait time.Duration
	// Filled are the arguments with their defaults and fixed values, less any secret.
	Filled json.RawMessage
	// Preview is that of the [Verdict].
	Preview json.RawMessage
	// Workers are where it will run.
	Workers []string
	// Devices say what the names of its hosts stand for.
	Devices []string
}

// Shown is a digest of the arguments that approvers see, defaults included, and
// after a slash one of the devices, if there are any. It is empty for a call that
// has no schema to fill them from.
func (h *Hold) Shown() string {
	if h.Filled == nil {
		return ""
	}
	shown := hex.EncodeToString(Digest(nil, h.Filled))
	if h.Devices != nil {
		shown += "/" + hex.EncodeToString(Digest(h.Devices))
	}
	return shown
}

// A Handover lets a call that turns out slow become a job, without starting
// again. A call that is quick stores nothing.
type Handover struct {
	After time.Duration
	// Key is what the job will ask a worker for, by the number of its share.
	Key func(share int) string
	// Store stores the job of a request that workers have, and returns the reply
	// for its caller. If it fails, the call goes on as a call.
	Store func(sent *Request, shares []Share) (*Reply, error)
}

// A Share is what one run of a worker has of a call: some of its hosts, or else all of it.
type Share struct {
	Worker   string   `json:"worker"`
	Instance string   `json:"-"`
	Hosts    []string `json:"hosts,omitempty"`
	// Away says why it is not sent, or is empty if it is.
	Away string `json:"away,omitempty"`
}

// Canonical spells JSON one way, whatever its spaces, escapes and order of
// keys. Numbers keep their digits, and JSON that is ambiguous stays as it is.
func Canonical(value json.RawMessage) json.RawMessage {
	if rawjson.IsNull(value) {
		return json.RawMessage("{}")
	}
	out := jsontext.Value(bytes.Clone(value))
	if err := out.Format(jsontext.ReorderRawObjects(true)); err != nil {
		return value
	}
	return json.RawMessage(out)
}

// Digest identifies some names together with some JSON values.
func Digest(names []string, values ...json.RawMessage) []byte {
	h := sha256.New()
	h.Write(rawjson.Marshal(names))
	for _, value := range values {
		h.Write([]byte{0})
		h.Write(Canonical(value))
	}
	return h.Sum(nil)
}
