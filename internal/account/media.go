package account

import "strings"

// bodyKind is how a body's Content-Type says to read it.
type bodyKind uint8

const (
	unreadable bodyKind = iota
	labelledJSON
	unlabelled // as fetch sends a string of JSON by default
	urlencoded
	multipartForm
)

const formType, multipartType = "application/x-www-form-urlencoded", "multipart/form-data"

// kindOf lists what is readable and refuses the rest: one body can be valid as
// both JSON and XML or YAML, with a different account in each.
func kindOf(contentType string) bodyKind {
	if contentType == "application/json" { // most logins
		return labelledJSON
	}
	mediaType, _, _ := strings.Cut(contentType, ";")
	mediaType = strings.ToLower(strings.TrimSpace(mediaType))
	switch mediaType {
	case "application/json":
		return labelledJSON
	case formType:
		return urlencoded
	case multipartType:
		return multipartForm
	case "", "text/plain", "application/octet-stream":
		return unlabelled
	}
	// Fiber knows a form by its prefix, and gin cuts the type at a space.
	if strings.HasSuffix(mediaType, "json") && !strings.HasPrefix(mediaType, formType) && !strings.Contains(mediaType, " ") {
		return labelledJSON
	}
	return unreadable
}
