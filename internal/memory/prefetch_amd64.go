package memory

// prefetch asks the processor to bring an address into its cache. An ordinary
// load will not do, since reading the clock waits for all earlier ones.
// Without it, Allow took 7 to 15% longer among a million keys.
//
//go:noescape
func prefetch(address *uint64)
