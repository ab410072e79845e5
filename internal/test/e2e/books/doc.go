// Package books holds each shared store, on its real server, to the promise that what a quota admits is counted once.
package books
