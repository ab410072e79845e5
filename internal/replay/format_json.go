package replay

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// jsonLog reads one object a line. With no name for the client's field, it looks for Caddy's.
type jsonLog fieldNames

// nginx and Apache escape bytes as C does, even in a format that is meant to be JSON.
var cEscapes = strings.NewReplacer(`\\`, `\\`, `\x`, `\u00`, `\v`, `\u000b`)

func (j jsonLog) read(line string) (e entry, err error) {
	if line[0] != '{' {
		return e, errOtherFormat
	}
	o, err := parseObject([]byte(cEscapes.Replace(line)))
	if err != nil {
		return e, fmt.Errorf("it is not valid JSON: %w", err)
	}
	if j.client != "" {
		e.client = o.text(j.client)
	} else {
		request := o.inner("request")
		e.client = cmp.Or(request.text("client_ip"), request.text("remote_ip"), request.text("remote_addr"))
	}
	e.time = o.text(j.time)
	caddy := j.client == "" || strings.HasPrefix(j.client, "request.")
	logger := o.text("logger")
	switch {
	case caddy && strings.HasPrefix(logger, "http.") && !strings.HasPrefix(logger, "http.log.access"):
		// Caddy's error and debug lines repeat a request that has an access line too.
		return e, errNoRequest
	case caddy && o["request"] == nil && e.client == "" && o["msg"] != nil:
		return e, fmt.Errorf("%w; if it is one, name the address's field with -client-field", errNoRequest)
	case e.client == "":
		return e, fmt.Errorf("it has no field %q; name the address's with -client-field", cmp.Or(j.client, "request.client_ip"))
	case e.time == "":
		return e, fmt.Errorf("it has no field %q; name the time's with -time-field", j.time)
	case e.client == conflict || e.time == conflict:
		return e, errors.New("it has two values for its client or its time; have the server escape the client's text")
	}
	return e, nil
}

type object map[string]json.RawMessage

// conflict stands for the value of a field that has two. Where a server does not
// escape quotes, a client can add fields, and json.Unmarshal would believe the last.
const conflict = "(two values)"

func parseObject(text []byte) (object, error) {
	o, decoder := object{}, json.NewDecoder(bytes.NewReader(text))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil, errors.New("it is not an object")
	}
	for decoder.More() {
		token, err := decoder.Token()
		var value json.RawMessage
		if err = cmp.Or(err, decoder.Decode(&value)); err != nil {
			return nil, err
		}
		name, _ := token.(string)
		if earlier, found := o[name]; found && !bytes.Equal(earlier, value) {
			value = json.RawMessage(conflict)
		}
		o[name] = value
	}
	if _, err := decoder.Token(); err != nil {
		return nil, io.ErrUnexpectedEOF
	}
	if decoder.InputOffset() < int64(len(text)) {
		return nil, errors.New("text follows the object")
	}
	return o, nil
}

// inner is nil unless the field is an object.
func (o object) inner(name string) object {
	inner, _ := parseObject(o[name])
	return inner
}

// text returns a string's value, or a number as it is written. A name may hold dots itself.
func (o object) text(path string) (text string) {
	value, found := o[path]
	outer, rest, nested := strings.Cut(path, ".")
	if !found && nested {
		return o.inner(outer).text(rest)
	}
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return strings.TrimSpace(text)
}
