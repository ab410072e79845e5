package headers

import (
	"strconv"
	"strings"
	"time"
)

// When guards are nested, the outer one has already written its fields. They
// are read back from the response, so that no request has to carry state.

// saysTighter reports whether r already describes a quota with less left than
// q, or as little for longer, in fields that f would overwrite.
func (f *Format) saysTighter(r Response, q Quota) bool {
	var left, reset string
	if f.forms.named() || f.forms.has(Draft7) {
		left, reset = readRateLimit(r.Get(rateLimit))
	}
	if left == "" && f.forms.has(Draft6) {
		left, reset = r.Get(draftLeft), r.Get(draftReset)
	}
	ours := seconds(q.Reset)
	if left == "" && f.forms.prefixed() {
		left, reset = r.Get(xLeft), r.Get(xReset)
		if f.forms.has(GitHub) {
			ours += q.UnixNano / int64(time.Second)
		}
	}
	if left == "" {
		return false
	}
	remaining, err := strconv.Atoi(left)
	theirs, _ := strconv.ParseInt(reset, 10, 64)
	return err == nil && (remaining < q.Remaining || remaining == q.Remaining && theirs > ours)
}

func readRateLimit(value string) (left, reset string) {
	if value == "" {
		return "", ""
	}
	params := value[strings.LastIndexByte(value, '"')+1:]
	for param := range strings.FieldsFuncSeq(params, func(r rune) bool { return r == ';' || r == ',' || r == ' ' }) {
		switch name, number, _ := strings.Cut(param, "="); name {
		case "r", "a", "remaining":
			left = number
		case "t", "w", "reset":
			reset = number
		}
	}
	return left, reset
}

// appendErasures removes an outer guard's quota, which a refusal would contradict.
func appendErasures(dst []Field, r Response) []Field {
	if r.Get(policyField) == "" && r.Get(xLeft) == "" {
		return dst
	}
	for _, name := range quotaFields {
		dst = append(dst, Field{Name: name})
	}
	return dst
}
