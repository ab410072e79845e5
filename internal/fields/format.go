package fields

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weir-go/weir/headers"
)

// Format renders the fields for a list of policies. It is safe for concurrent use.
type Format struct {
	forms    formSet
	policies []Policy
	quoted   []string // each policy's name, as a Structured Field string
	policy   string
}

// Quota is a client's standing under one policy.
type Quota struct {
	// Policy is an index into the Format's policies.
	Policy           int
	Limit, Remaining int
	// Reset is the time until the whole quota is back. In a denial it is the
	// time until a retry, since Retry-After must not end before it.
	Reset time.Duration
	// UnixNano is the present, for the GitHub form.
	UnixNano int64
}

// NewFormat returns a Format that writes all of forms, or an error that names
// every clash and every invalid policy.
func NewFormat(forms []headers.Form, policies []Policy) (*Format, error) {
	set, err := combine(forms)
	f := &Format{forms: set, policies: policies, quoted: make([]string, len(policies))}
	for i, p := range policies {
		if strings.ContainsFunc(p.Name, func(r rune) bool { return r < ' ' || r > '~' }) {
			err = errors.Join(err, fmt.Errorf("the name %q must be printable ASCII, to stand in a header", p.Name))
		}
		if p.Quota < 0 || int64(p.Quota) > 1e12 || p.Window < time.Millisecond {
			err = errors.Join(err, fmt.Errorf("the policy %q needs a quota from 0 to 10^12 and a window of 1ms or more", p.Name))
		}
		f.quoted[i] = strconv.Quote(p.Name) // for printable ASCII, Go's escapes are RFC 9651's
	}
	if err != nil {
		return nil, err
	}
	f.policy = renderPolicies(set, policies)
	return f, nil
}

// copier is a response that copies a field's value, which then needs no memory of its own.
type copier interface {
	Copy(name string, value []byte)
}

// Allow describes q on an allowed response, unless the response already
// describes a tighter quota.
func (f *Format) Allow(r headers.Response, q *Quota, scratch *Scratch) {
	if f.forms == 0 {
		return
	}
	nested := describesQuota(r)
	if c, ok := r.(copier); ok && !nested && f.isDefault() {
		item, _ := f.item(scratch, q)
		c.Copy(rateLimit, item)
		c.Copy(policyField, append(item[:0], f.policy...))
		return
	}
	s := scratch.start()
	if nested {
		if readOuter(r, q.UnixNano).tighterThan(q) {
			return
		}
		s.erase()
	}
	f.addQuota(s, q)
	s.writeTo(r)
}

// Deny describes q on a 429 whose body is of mediaType, with Retry-After set to
// [Wait]. It replaces what the response says of other quotas, unless one of
// them is what the client must wait for. It raises a Reset of zero.
func (f *Format) Deny(r headers.Response, q *Quota, mediaType string, scratch *Scratch) {
	q.Reset = max(q.Reset, 1)
	s := scratch.start()
	if describesQuota(r) {
		if wait := Wait(r, q); wait > q.Reset {
			s.refuse(r, strconv.FormatInt(seconds(wait), 10), mediaType)
			return
		}
		s.erase()
	}
	s.refuse(r, f.addQuota(s, q), mediaType)
}

// Wait is how long a client that q denies must wait: q.Reset, or longer if the
// response says that an outer guard's quota is used up for longer.
func Wait(r headers.Response, q *Quota) time.Duration {
	if o := readOuter(r, q.UnixNano); o.outlasts(q) {
		return time.Duration(o.reset) * time.Second
	}
	return q.Reset
}

// Refuse writes the fields of a refusal that describes no quota. A wait of zero
// means that retrying will not help, and sends no Retry-After.
func Refuse(r headers.Response, wait time.Duration, mediaType string, scratch *Scratch) {
	s, retry := scratch.start(), ""
	if wait > 0 {
		retry = strconv.FormatInt(seconds(wait), 10)
	}
	if describesQuota(r) {
		s.erase()
	}
	s.refuse(r, retry, mediaType)
}

func (s *Scratch) refuse(r headers.Response, retry, mediaType string) {
	s.add(retryAfter, retry)
	s.add(cacheControl, "no-store")
	s.add(contentType, mediaType)
	s.writeTo(r)
}

// addQuota returns the seconds until reset, as text. The default form has a short way.
func (f *Format) addQuota(s *Scratch, q *Quota) (reset string) {
	if !f.isDefault() {
		return f.addEachForm(s, q)
	}
	b, resetAt := f.item(s, q)
	item := s.keep(b)
	s.add(rateLimit, item)
	s.add(policyField, f.policy)
	return item[resetAt:]
}

func (f *Format) isDefault() bool { return f.forms == 1<<headers.Draft11 }

// item is the RateLimit field in the default form.
func (f *Format) item(s *Scratch, q *Quota) (_ []byte, resetAt int) {
	b := append(append(s.line[:0], f.quoted[q.Policy]...), ";r="...)
	b = append(strconv.AppendInt(b, int64(q.Remaining), 10), ";t="...)
	return strconv.AppendInt(b, seconds(q.Reset), 10), len(b)
}

func (f *Format) addEachForm(s *Scratch, q *Quota) (reset string) {
	b := strconv.AppendInt(s.line[:0], seconds(q.Reset), 10)
	resetEnd := len(b)
	b = strconv.AppendInt(b, int64(q.Remaining), 10)
	leftEnd := len(b)
	if f.forms.numbered() || f.forms.prefixed() {
		b = strconv.AppendInt(b, int64(q.Limit), 10)
	}
	limitEnd := len(b)
	b = f.appendRateLimit(b, q.Policy, b[leftEnd:limitEnd], b[resetEnd:leftEnd], b[:resetEnd])
	itemEnd, usedEnd := len(b), len(b)
	if f.forms.has(headers.GitHub) {
		b = strconv.AppendInt(b, int64(max(q.Limit-q.Remaining, 0)), 10)
		usedEnd = len(b)
		b = strconv.AppendInt(b, time.Unix(0, q.UnixNano).Add(q.Reset).Add(time.Second-1).Unix(), 10)
	}
	text := s.keep(b)
	reset, left, limit := text[:resetEnd], text[resetEnd:leftEnd], text[leftEnd:limitEnd]

	if itemEnd > limitEnd {
		s.add(rateLimit, text[limitEnd:itemEnd])
	}
	if f.policy != "" {
		s.add(policyField, f.policy)
	}
	if f.forms.has(headers.Draft6) {
		s.add(draftLimit, limit)
		s.add(draftLeft, left)
		s.add(draftReset, reset)
	}
	if f.forms.prefixed() {
		s.add(xLimit, limit)
		s.add(xLeft, left)
	}
	if f.forms.has(headers.XRateLimit) {
		s.add(xReset, reset)
	}
	if f.forms.has(headers.GitHub) {
		s.add(xReset, text[usedEnd:])
		s.add(xUsed, text[itemEnd:usedEnd])
		s.add(xResource, f.policies[q.Policy].Name)
	}
	return reset
}

func (f *Format) appendRateLimit(b []byte, policy int, limit, left, reset []byte) []byte {
	if f.forms.named() {
		b = append(b, f.quoted[policy]...)
	}
	if f.forms.has(headers.Draft11) {
		b = append(append(b, ";r="...), left...)
		b = append(append(b, ";t="...), reset...)
	}
	if f.forms.has(headers.Draft12) {
		b = append(append(b, ";a="...), left...)
		b = append(append(b, ";w="...), reset...)
	}
	if f.forms.has(headers.Draft7) {
		b = append(append(b, "limit="...), limit...)
		b = append(append(b, ", remaining="...), left...)
		b = append(append(b, ", reset="...), reset...)
	}
	return b
}
