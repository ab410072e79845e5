package account

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/weir-go/weir/internal/keys"
)

var (
	errJSON    = keys.Refuse(http.StatusBadRequest, "The request body must be one valid JSON object.")
	errNotText = keys.Refuse(http.StatusBadRequest, "The account must be a JSON string or a whole number.")
)

// leadingJSON searches the object at the start of text, if there is one, and
// reports whether it is the whole text.
func (s *search) leadingJSON(text []byte, path string) (whole bool) {
	text = skip(bytes.TrimPrefix(text, []byte("\uFEFF")), ' ')
	if len(text) == 0 || text[0] != '{' {
		return false
	}
	whole = json.Valid(text)
	if !whole {
		text, _ = cutValue(text)
		if !json.Valid(text) {
			s.refuse(errJSON) // a lenient decoder might still find an account in it
			return false
		}
	}
	s.object(text, path)
	return whole
}

// object walks a valid object. Decoding it instead would hide duplicate keys,
// and with json.Decoder's tokens a small login took 1.9 times as long.
func (s *search) object(object []byte, path string) {
	for rest := skip(object[1:], ' '); rest[0] != '}'; {
		var key, value []byte
		key, rest = cutValue(skip(rest, ','))
		value, rest = cutValue(skip(rest, ':'))
		name := string(unquote(key))
		if strings.EqualFold(name, path) {
			s.value(value)
			s.exact = s.exact || strings.IndexByte(name, '.') < 0 // a decoder does not split a key at its dots
		} else if inner, ok := below(path, name); ok && value[0] == '{' {
			s.object(value, inner)
			s.blank = s.blank || strings.Contains(name, ".")
		} else if ok {
			s.blank = true // null empties a pointer
		}
	}
}

// value refuses a fraction or an exponent, which would give one number many spellings.
func (s *search) value(value []byte) {
	switch {
	case value[0] == '"':
		s.offer(string(unquote(value)))
	case len(bytes.TrimLeft(value, "-0123456789")) == 0:
		s.offer(string(value))
	case string(value) == "null":
		s.offer("")
	default:
		s.refuse(errNotText)
	}
}

// cutValue cuts after the first value, and drops the space that follows. It
// goes by quotes and brackets alone, and checks nothing else.
func cutValue(text []byte) (value, rest []byte) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quoted && c != '"' && c != '\\':
			continue
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case c == '{' || c == '[':
			depth++
		case depth > 0 && (c == '}' || c == ']'):
			depth--
		case depth == 0:
			i += bytes.IndexAny(text[i:], " \t\r\n,}") - 1 // a number or a literal
		}
		if depth == 0 && !quoted {
			return text[:i+1], skip(text[i+1:], ' ')
		}
	}
	return text, nil
}

// skip passes white space and one kind of mark.
func skip(text []byte, mark byte) []byte {
	for len(text) > 0 && (text[0] <= ' ' || text[0] == mark) {
		text = text[1:]
	}
	return text
}

func unquote(quoted []byte) []byte {
	if plain := quoted[1 : len(quoted)-1]; bytes.IndexByte(plain, '\\') < 0 && utf8.Valid(plain) {
		return plain
	}
	var text string
	_ = json.Unmarshal(quoted, &text) // it is valid
	return []byte(text)
}
