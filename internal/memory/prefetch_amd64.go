package memory

// prefetch asks the processor to bring an address into its cache. An ordinary
// load will not do, since reading the clock waits for all earlier ones.
//
//go:noescape
func prefetch(address *uint64)
