package fields

import (
	"bytes"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"time"
)

// Policy is a named limit, rendered for one Format.
type Policy struct {
	name   string
	quoted string // as a Structured Field string
	item   string // in RateLimit-Policy
	quota  uint64
}

// NewPolicy describes n units in each window. The drafts need whole seconds, so any
// other window is restated at no higher a rate. The name is printable ASCII.
func (f Format) NewPolicy(name string, n int64, window time.Duration) *Policy {
	hi, lo := bits.Mul64(uint64(n), uint64(seconds(window))*uint64(time.Second))
	quota, _ := bits.Div64(hi, lo, uint64(window))
	quoted := strconv.Quote(name) // for printable ASCII, Go's escapes are RFC 9651's
	item := fmt.Sprintf("%d;w=%d", quota, seconds(window))
	if f.named() {
		item = quoted + ";q=" + item
	}
	return &Policy{name, quoted, item, quota}
}

// NewCalendarPolicy describes n units in periods whose length varies.
func (f Format) NewCalendarPolicy(name string, n int64) *Policy { return f.windowless(name, n, "") }

// NewInFlightPolicy describes n units held at once.
func (f Format) NewInFlightPolicy(name string, n int64) *Policy {
	return f.windowless(name, n, `;qu="concurrent-requests"`)
}

// windowless returns a policy that drafts 6 and 7 leave out, since they require a window.
func (f Format) windowless(name string, n int64, unit string) *Policy {
	p := &Policy{name: name, quoted: strconv.Quote(name)}
	if f.named() {
		p.item = fmt.Sprintf("%s;q=%d%s", p.quoted, n, unit)
	}
	return p
}

func (p *Policy) sameQuota(other *Policy) bool { return p.quota == other.quota }

// policyField returns the value of RateLimit-Policy.
func (f Format) policyField(s *Scratch, q *Quota) string {
	if len(q.Policies) == 1 {
		return q.Policies[0].item
	}
	if slices.Equal(s.policies, q.Policies) && (!f.numbered() || s.described == q.Policy) {
		return s.joined
	}
	b := s.line[:0]
	for i, p := range q.Policies {
		if f.numbered() && p != q.Policy && (p.sameQuota(q.Policy) || slices.ContainsFunc(q.Policies[:i], p.sameQuota)) {
			continue // drafts 6 and 7 forbid two policies with one quota, so the one described comes first
		}
		if p.item != "" {
			b = append(append(b, ", "...), p.item...)
		}
	}
	s.described = q.Policy
	s.policies, s.joined = append(s.policies[:0], q.Policies...), s.text.Copy(bytes.TrimPrefix(b, []byte(", ")))
	return s.joined
}
