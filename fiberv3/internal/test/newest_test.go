//go:build newest

package test

import "github.com/gofiber/fiber/v3/middleware/proxy"

// Later versions of fiber's proxy refuse loopback, where the suite's own backend is.
func init() {
	timeoutRaces = false
	policy := proxy.DefaultSecurityPolicy()
	policy.AllowPrivateIPs = true
	proxy.WithSecurityPolicy(policy)
}
