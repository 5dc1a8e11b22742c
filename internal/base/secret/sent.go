package secret

import (
	"context"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"
)

// Sent holds the secrets that a server or a program was given, which must not
// come back from it. It is safe for concurrent use, and nil holds nothing.
//
// An error loses whatever might be a credential. Data must stay right, so it
// loses only what is known to be one: a fixed header may as well hold a
// version, which is a date like any other.
type Sent struct {
	mark   string
	forked bool

	mu        sync.Mutex
	values    []sentValue
	fixed     int                       // how many of the values never make way for newer ones
	scrubbers atomic.Pointer[scrubbers] // nil after a change
}

type sentValue struct {
	text  string
	known bool
}

type scrubbers struct{ errors, data Scrubber }

// NewSent returns an empty set whose scrubbers put mark in place of a secret.
func NewSent(mark string) *Sent { return &Sent{mark: mark} }

// Fork returns a set for one connection. It keeps what s holds now and, as
// tokens are renewed, only the latest of what is added to it.
func (s *Sent) Fork() *Sent {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return &Sent{mark: s.mark, values: slices.Clone(s.values), fixed: len(s.values), forked: true}
}

// Add notes values that are known to be credentials, or else that may be.
func (s *Sent) Add(known bool, values ...string) {
	const mostAdded = 64
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, text := range values {
		value := sentValue{text, known}
		if len(text) < ShortestCredential || slices.Contains(s.values, value) {
			continue
		}
		if s.values = append(s.values, value); s.forked && len(s.values) > s.fixed+mostAdded {
			s.values = slices.Delete(s.values, s.fixed, s.fixed+1)
		}
		s.scrubbers.Store(nil)
	}
}

// AddEnv notes a program's environment. A variable's name tells a credential
// from a setting, and a password in a URL is always one.
func (s *Sent) AddEnv(env map[string]string) {
	for name, value := range env {
		s.addSetting(name, value)
		s.AddURL(value)
	}
}

// AddArgs notes the credentials among a program's arguments.
func (s *Sent) AddArgs(args []string) {
	for i, arg := range args {
		if name, value, ok := strings.Cut(arg, "="); ok && IsSecretName(name) {
			s.addSetting(name, value)
		} else if i > 0 && IsSecretFlag(args[i-1]) && !strings.HasPrefix(arg, "-") {
			name, value, isHeader := strings.Cut(arg, ": ")
			if isHeader {
				s.AddHeader(name, value)
			} else {
				s.addSetting(args[i-1], arg)
			}
		}
		s.AddURL(arg)
	}
}

// AddHeader notes a header that goes with every request.
func (s *Sent) AddHeader(name, value string) {
	for _, part := range WithParts(value) {
		s.addSetting(name, part)
	}
}

func (s *Sent) addSetting(name, value string) {
	// Such a name says where a credential is, and results may well name that place.
	place := name == "PWD" || slices.ContainsFunc([]string{"file", "path", "dir", "url", "uri"}, func(end string) bool {
		return strings.HasSuffix(strings.ToLower(name), end)
	})
	if len(value) >= ShortestSetting {
		s.Add(IsSecretName(name) && !place, value)
	}
}

// AddURL notes the password of a URL and the keys in its query. It ignores other text.
func (s *Sent) AddURL(address string) {
	if !strings.Contains(address, "://") {
		return
	}
	s.Add(false, QuerySecrets(address)...)
	u, err := url.Parse(address)
	if err != nil {
		return
	}
	password, _ := u.User.Password()
	s.AddPassword(password)
	if u.User != nil { // as a client sends it
		s.Add(true, base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
	}
	for name, values := range u.Query() {
		if name == "key" || IsSecretName(name) {
			s.Add(true, values...)
		}
	}
}

// AddPassword notes a password. One of lower-case letters only may be a word in data.
func (s *Sent) AddPassword(password string) {
	s.Add(strings.ContainsFunc(password, func(r rune) bool { return !unicode.IsLower(r) }), password)
}

// InErrors removes whatever an error must not hold.
func (s *Sent) InErrors() Scrubber { return s.current().errors }

// InData removes the known secrets that are too long to be in a result by chance.
func (s *Sent) InData() Scrubber { return s.current().data }

func (s *Sent) current() scrubbers {
	const shortest, shortestNumber = 8, 16
	if s == nil {
		return scrubbers{}
	}
	if made := s.scrubbers.Load(); made != nil {
		return *made
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var possible, known []string
	for _, v := range s.values {
		possible = append(possible, v.text)
		if v.known && (len(v.text) >= shortestNumber || strings.Trim(v.text, "0123456789") != "") {
			known = append(known, v.text)
		}
	}
	made := scrubbers{NewScrubber(s.mark, ShortestCredential, possible...), NewScrubber(s.mark, shortest, known...)}
	s.scrubbers.Store(&made)
	return made
}

type sentKey struct{}

// In returns a context in which whatever signs a request notes its credential in s.
func (s *Sent) In(ctx context.Context) context.Context { return context.WithValue(ctx, sentKey{}, s) }

// SentIn returns the set of [Sent.In], or nil.
func SentIn(ctx context.Context) *Sent {
	s, _ := ctx.Value(sentKey{}).(*Sent)
	return s
}
