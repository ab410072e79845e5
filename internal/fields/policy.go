package fields

import (
	"math/bits"
	"slices"
	"strconv"
	"time"
)

// Policy is a named limit of Quota units per Window. The name is printable ASCII.
type Policy struct {
	Name   string
	Quota  int
	Window time.Duration
}

// inSeconds restates the policy over whole seconds, as the drafts require, at
// a rate no higher than the true one.
func (p Policy) inSeconds() (quota, window int64) {
	window = seconds(p.Window)
	hi, lo := bits.Mul64(uint64(p.Quota), uint64(window)*uint64(time.Second))
	scaled, _ := bits.Div64(hi, lo, uint64(p.Window))
	return int64(scaled), window
}

// renderPolicies returns the value of RateLimit-Policy, or "" if no form has it.
func renderPolicies(forms formSet, policies []Policy) string {
	if !forms.named() && !forms.numbered() {
		return ""
	}
	var quotas []int64
	b := make([]byte, 0, 256)
	for _, p := range policies {
		quota, window := p.inSeconds()
		if forms.numbered() {
			if slices.Contains(quotas, quota) {
				continue // drafts 6 and 7 forbid two policies with one quota
			}
			quotas = append(quotas, quota)
		}
		if len(b) > 0 {
			b = append(b, ", "...)
		}
		if forms.named() {
			b = append(strconv.AppendQuote(b, p.Name), ";q="...)
		}
		b = strconv.AppendInt(b, quota, 10)
		b = strconv.AppendInt(append(b, ";w="...), window, 10)
	}
	return string(b)
}
