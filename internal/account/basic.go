package account

import (
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/request"
)

var (
	errBasic     = keys.Refuse(http.StatusBadRequest, "The Basic credentials must be user:password in base64.")
	errLongBasic = keys.Refuse(http.StatusRequestHeaderFieldsTooLarge, "The Basic credentials are longer than 64 KiB.")
)

// FromBasic returns the user in "Authorization: Basic", or "" if there is none.
func FromBasic(r request.Source) (string, error) {
	const scheme = "Basic"
	var s search
	size := 0
	for line := range request.Lines(r, "Authorization") {
		// Echo takes any byte after the scheme for the space.
		if len(line) <= len(scheme) || !strings.EqualFold(line[:len(scheme)], scheme) {
			continue
		}
		size += len(line)
		if size > maxHeader {
			return "", errLongBasic
		}
		credentials, err := base64.StdEncoding.DecodeString(strings.TrimSpace(line[len(scheme)+1:]))
		user, _, found := strings.Cut(string(credentials), ":")
		if err != nil || !found {
			return "", errBasic
		}
		s.offer(user)
	}
	return s.name, s.err
}
