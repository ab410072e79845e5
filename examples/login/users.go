package main

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"strings"
)

const iterations = 600_000

// users holds each account's password hash, under its email in lower case.
type users map[string]passwordHash

type passwordHash struct{ salt, key []byte }

func hashPassword(password string) passwordHash {
	salt := []byte(rand.Text())
	return passwordHash{salt, derive(password, salt)}
}

func derive(password string, salt []byte) []byte {
	key, err := pbkdf2.Key(sha256.New, password, salt, iterations, sha256.Size)
	if err != nil {
		panic(err) // only a wrong key length or a short salt fails
	}
	return key
}

// verify takes as long for an unknown account as for a wrong password, so that
// the time does not tell which accounts exist.
func (u users) verify(email, password string) bool {
	stored, exists := u[strings.ToLower(strings.TrimSpace(email))]
	if !exists {
		stored.salt = []byte(rand.Text())
	}
	return subtle.ConstantTimeCompare(derive(password, stored.salt), stored.key) == 1
}
