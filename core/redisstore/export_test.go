package redisstore

import (
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-go/weir/internal/store/remote"
)

// Source lets tests run the script on a clock of their own.
var Source = source

// NewBackend lets tests name, renew and release leases themselves.
func NewBackend(client redis.UniversalClient) remote.Backend {
	return &backend{prefix: defaultPrefix, name: "test", servers: newServers(client, settings{prefix: defaultPrefix, Config: remote.Config{Timeout: time.Minute}})}
}
