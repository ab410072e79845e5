package nethttp

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"slices"
)

// PeekBody returns the body, and puts back a Body that yields all of it again.
func (s Source) PeekBody(limit int) ([]byte, error) {
	r := s.Request
	if r.ContentLength > int64(limit) {
		return nil, &http.MaxBytesError{Limit: int64(limit)}
	}
	if r.Body == nil || r.Body == http.NoBody && r.ContentLength == 0 {
		return nil, nil
	}
	peeked := &peekedBody{rest: io.LimitedReader{R: r.Body, N: int64(limit) + 1}, Closer: r.Body}
	body, err := readAll(&peeked.rest, r.ContentLength)
	peeked.start.Reset(body)
	peeked.err = err
	r.Body = peeked
	switch {
	case err != nil:
		return nil, err
	case len(body) > limit:
		return nil, &http.MaxBytesError{Limit: int64(limit)}
	case len(body) == 0 && r.ContentLength > 0: // a shorter body may be one that middleware has decoded
		return nil, http.ErrBodyReadAfterClose
	default:
		return body, nil
	}
}

// readAll is io.ReadAll without its first 512 bytes, which are most of what a
// small login would allocate, and made it 15% slower. It believes only a small declared length.
func readAll(r io.Reader, declared int64) (body []byte, err error) {
	body = make([]byte, 0, min(max(declared, 0)+1, bytes.MinRead))
	for n := 0; err == nil; body = body[:len(body)+n] {
		body = slices.Grow(body, 1)
		n, err = r.Read(body[len(body):cap(body)])
	}
	if err == io.EOF {
		err = nil
	}
	return body, err
}

// ParsedForm returns the request's PostForm.
func (s Source) ParsedForm() url.Values { return s.Request.PostForm }

type peekedBody struct {
	start bytes.Reader
	rest  io.LimitedReader
	// err is what cut start short. net/http reports that only once, and then a clean end.
	err error
	io.Closer
}

func (b *peekedBody) Read(p []byte) (int, error) {
	if b.start.Len() > 0 {
		return b.start.Read(p)
	}
	if b.err != nil {
		return 0, b.err
	}
	return b.rest.R.Read(p)
}
