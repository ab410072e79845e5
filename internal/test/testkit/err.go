package testkit

// Err drops the first of a call's two results.
func Err[T any](_ T, err error) error { return err }
