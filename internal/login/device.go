package login

import (
	"context"
	"log/slog"

	"github.com/weir-go/weir/internal/device"
	"github.com/weir-go/weir/internal/request"
)

// recognize reads the request's cookie. It returns nil if the account's stamp is
// unavailable, since the device can then be neither checked nor trusted.
func (p *Policy) recognize(src request.Source, who *identity) *device.Browser {
	browser := p.Issuer.Read(src, who.rawKey, p.Now())
	if browser.HasTokens() {
		stamp, ok := p.stampOf(src.Context(), who.name)
		if !ok {
			return nil
		}
		browser.Recognize(stamp)
	}
	return browser
}

// Cookie returns the value of the Set-Cookie field that makes the device trusted, or "".
// It asks for the stamp afresh, since the handler may have changed the password.
func (s *Success) Cookie(ctx context.Context) string {
	if s.browser == nil {
		return ""
	}
	stamp, ok := s.policy.stampOf(ctx, s.account)
	if !ok {
		return ""
	}
	return s.browser.Trust(stamp, s.policy.Now())
}

// stampOf only logs an error, which could tell a client which accounts exist.
func (p *Policy) stampOf(ctx context.Context, account string) (stamp string, ok bool) {
	if p.Stamp == nil {
		return "", true
	}
	stamp, err := p.Stamp(ctx, account)
	if err != nil {
		p.stampLog.Do(func() {
			p.Log(slog.LevelError, "DeviceStamp failed, so a device is not trusted", slog.Any("error", err))
		})
	}
	return stamp, err == nil
}
