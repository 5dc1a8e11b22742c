// Package guardrail compiles guardrails and applies them: call rules to a
// request's arguments, and result rules to all that a call delivers.
package guardrail
