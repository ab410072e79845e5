package account

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"

	"github.com/weir-go/weir/internal/keys"
	"github.com/weir-go/weir/internal/request"
)

var (
	errEncoded  = keys.Refuse(http.StatusUnsupportedMediaType, "The request body has a Content-Encoding other than gzip. Send it uncompressed.")
	errGzipForm = keys.Refuse(http.StatusUnsupportedMediaType, "The urlencoded form is compressed. Send it uncompressed.")
	errGzip     = keys.Refuse(http.StatusBadRequest, "The request body must be one valid gzip stream.")
)

const gzipMagic = "\x1f\x8b"

// decode returns the body without its Content-Encoding. The header cannot say
// whether that is still to do, since echo's Decompress leaves it in place.
// Gzip's first bytes can: no gzip reader accepts a body without them.
func (s *search) decode(r request.Source, body []byte, kind bodyKind, contentType string, limit int) ([]byte, error) {
	gzipped := false
	for coding := range request.Lines(r, "Content-Encoding") {
		switch {
		case coding == "" || strings.EqualFold(coding, "identity"):
		case !gzipped && (strings.EqualFold(coding, "gzip") || strings.EqualFold(coding, "x-gzip")):
			gzipped = true
		default:
			return nil, errEncoded
		}
	}
	if !gzipped || !bytes.HasPrefix(body, []byte(gzipMagic)) {
		return body, nil
	}
	// Gzip can carry plain text, in which a form reader that does not inflate finds fields.
	if kind == urlencoded {
		return nil, errGzipForm
	}
	if kind == multipartForm {
		_ = s.multipart(body, contentType) // compressed bytes are seldom a whole form
		s.endSource(unbound)
	}
	return gunzip(body, limit)
}

// gunzip refuses anything after the first stream, which only some readers would go on to.
func gunzip(compressed []byte, limit int) ([]byte, error) {
	rest := bytes.NewReader(compressed)
	stream, err := gzip.NewReader(rest)
	if err != nil {
		return nil, errGzip
	}
	stream.Multistream(false)
	body, err := io.ReadAll(io.LimitReader(stream, int64(limit)+1))
	switch {
	case len(body) > limit:
		return nil, bodyError(&http.MaxBytesError{Limit: int64(limit)})
	case err != nil || rest.Len() > 0:
		return nil, errGzip
	default:
		return body, nil
	}
}
