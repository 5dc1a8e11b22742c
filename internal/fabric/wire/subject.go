// Package wire is the protocol between workers and their callers: the NATS
// subjects, and the frames that travel on them.
//
// A worker hears only subjects under toolfab.to.<name> and speaks only under
// toolfab.from.<name>. The broker can therefore confine it, and a listener
// takes the speaker's identity from the subject, never from the message.
package wire

import (
	"net/url"
	"strings"
)

// The subjects that belong to no worker.
const (
	// RollCall asks every worker to announce itself.
	RollCall = "toolfab.rollcall"
	// Roster asks a caller which workers it knows of.
	Roster = "toolfab.roster"
	// Expected asks an embedded broker for the services of each worker that
	// broker.workers declares. ExpectedNews says that what is expected has changed.
	Expected     = "toolfab.expected.v1"
	ExpectedNews = "toolfab.expected.news"
	// Bounce, then a caller and a call, is where the broker says that a
	// worker is not connected.
	Bounce = "toolfab.bounce"
	// Operator is heard by nobody. Publishing there tests a credential.
	Operator = "toolfab.operator"
)

// To is a subject that the named worker hears.
func To(worker string, tokens ...string) string { return join("toolfab.to.", worker, tokens) }

// From is a subject on which the named worker speaks.
func From(worker string, tokens ...string) string { return join("toolfab.from.", worker, tokens) }

// FromAny matches the same subject of every worker.
func FromAny(tokens ...string) string { return "toolfab.from.*." + strings.Join(tokens, ".") }

func join(prefix, worker string, tokens []string) string {
	return prefix + Token(worker) + "." + strings.Join(tokens, ".")
}

// The tokens that follow a worker's name.
const (
	Beat  = "beat"  // from: the worker is alive
	Offer = "offer" // from, then a service: the worker hosts it
	Reply = "reply" // from, then a caller: a frame of a call
	Call  = "call"  // to, then an instance: a frame of a call
	Claim = "claim" // to: is this name in use?
)

// Permissions lists all the subjects that a worker needs to host services.
func Permissions(worker string, services []string) (publish, subscribe []string) {
	publish = []string{From(worker, Beat), From(worker, Reply, "*"), To(worker, Claim), To(worker, Claim, "*")}
	for _, name := range services {
		publish = append(publish, From(worker, Offer, Token(name)))
	}
	return publish, []string{To(worker, ">"), RollCall}
}

// Token spells any name as one token of a subject, or as a file's name.
func Token(name string) string { return strings.ReplaceAll(url.QueryEscape(name), ".", "%2E") }

// Name is the name in a subject's token, counted from zero, or "".
func Name(subject string, index int) string {
	for token := range strings.SplitSeq(subject, ".") {
		if index--; index < 0 {
			// A name has one spelling, so that no credential can pass for another.
			if name, err := url.QueryUnescape(token); err == nil && Token(name) == token {
				return name
			}
			break
		}
	}
	return ""
}

// Speaker is the worker on whose subject a message came.
func Speaker(subject string) string { return Name(subject, 2) }
