package request

import "context"

// KeptKey is the key under which a framework's own context holds the one that the guards gave its request.
type KeptKey struct{}

// OfGin returns the request's context if ctx comes from a *gin.Context, or else nil. The gin adapter sets
// it. Gin takes only strings as keys, allocates to store one, and forgets them all in HandleContext.
var OfGin = func(context.Context) context.Context { return nil }

// Value returns what a guard has put in a request's context. ctx may be the framework's
// own, which does not show the request's values, or one that is derived from that.
func Value(ctx context.Context, key any) any {
	if value := ctx.Value(key); value != nil {
		return value
	}
	kept, ok := ctx.Value(KeptKey{}).(context.Context)
	if !ok {
		kept = OfGin(ctx)
	}
	if kept == nil {
		return nil
	}
	return kept.Value(key)
}
