package account

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/request"
)

var (
	errCutShort  = keys.Refuse(http.StatusBadRequest, "The request body could not be read to its end.")
	errTwoTypes  = keys.Refuse(http.StatusBadRequest, "The request has more than one Content-Type.")
	errLongType  = keys.Refuse(http.StatusRequestHeaderFieldsTooLarge, "The Content-Type is longer than 64 KiB.")
	errMediaType = keys.Refuse(http.StatusUnsupportedMediaType, "The request body must be JSON, or a form with a form's Content-Type.")

	errDrained = errors.New("keyfunc.Account: earlier middleware consumed the request body and left no parsed form; " +
		"run the guard before it, or have it restore the body")
)

func (s *search) body(r request.Source, limit int) error {
	body, err := r.PeekBody(limit)
	drained := errors.Is(err, http.ErrBodyReadAfterClose)
	if err != nil && !drained {
		return bodyError(err)
	}
	if len(body) == 0 {
		// A chunked body that was parsed earlier looks empty, and not drained.
		parsed := r.ParsedForm()
		if drained && len(parsed) == 0 {
			return errDrained
		}
		s.parsedForm(parsed)
		return nil
	}
	contentType, err := oneContentType(r)
	if err != nil {
		return err
	}
	kind := kindOf(contentType)
	if kind == unreadable {
		return errMediaType
	}
	if body, err = s.decode(r, body, kind, contentType, limit); err != nil {
		return err
	}
	s.parse(body, kind, contentType)
	if kind == urlencoded || kind == multipartForm {
		s.parsedForm(r.ParsedForm()) // after decode, since fasthttp inflates a form without a limit
	}
	return nil
}

// parse always looks for JSON, because decoders ignore the Content-Type. It
// looks for a form only under a form's label: a JSON password may hold "&user=".
func (s *search) parse(body []byte, kind bodyKind, contentType string) {
	whole := s.leadingJSON(body, s.field.path)
	switch {
	case kind == urlencoded:
		s.endSource(unbound)
		s.urlencoded(string(body))
		s.endSource(byName)
	case kind == multipartForm:
		s.endSource(unbound)
		s.refuse(s.multipart(body, contentType))
		s.endSource(byName)
	case !whole && kind == labelledJSON:
		s.refuse(errJSON)
	case !whole:
		s.refuse(errMediaType)
	case contentType != "": // without one, fiber passes over the body
		s.endSource(byTag)
	}
}

func (s *search) parsedForm(form url.Values) {
	for name, values := range form {
		for _, value := range values {
			s.pair(name, value)
		}
	}
	s.endSource(byName)
}

func bodyError(err error) error {
	if tooLarge := new(http.MaxBytesError); errors.As(err, &tooLarge) {
		return keys.Refuse(http.StatusRequestEntityTooLarge, fmt.Sprintf("The request body is longer than %d bytes.", tooLarge.Limit))
	}
	return errCutShort
}

func oneContentType(r request.Source) (string, error) {
	first, lines := r.HeaderLine("Content-Type", 0)
	if len(first) > maxHeader {
		return "", errLongType
	}
	for i := 1; i < lines; i++ {
		if other, _ := r.HeaderLine("Content-Type", i); other != first {
			return "", errTwoTypes
		}
	}
	return first, nil
}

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
