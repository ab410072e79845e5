package ginlimit

import (
	"errors"
	"net/http"

	"github.com/gin-gonic/gin"
)

// PeekBody falls back on the copy that ShouldBindBodyWith keeps of a body that it has consumed.
func (s *source) PeekBody(limit int) ([]byte, error) {
	body, err := s.Source.PeekBody(limit)
	if len(body) > 0 || err != nil && !errors.Is(err, http.ErrBodyReadAfterClose) {
		return body, err
	}
	kept, ok := s.Value(gin.BodyBytesKey).([]byte)
	switch {
	case !ok:
		return nil, err
	case len(kept) > limit:
		return nil, &http.MaxBytesError{Limit: int64(limit)}
	default:
		return kept, nil
	}
}
