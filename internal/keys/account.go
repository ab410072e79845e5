package keys

import (
	"strings"

	"github.com/weir-go/weir/internal/request"
)

// AccountKey defines the key of the account that read finds in a request. A blank one is no key.
func AccountKey(normalize func(string) string, read func(request.Source, *Buffer) (string, error)) *Def {
	spelt := func(spell func(string) string) *Def {
		add := func(b *Buffer, name string) (added bool) {
			if name != "" {
				name = spell(name)
			}
			if name != "" {
				b.Add(Account, "", name)
			}
			return name != ""
		}
		return &Def{
			Name: "account", Scope: SomeClients, Fields: FieldOf(Account, ""),
			Read: func(src request.Source, b *Buffer) error {
				name, err := read(src, b)
				if err == nil {
					add(b, name)
				}
				return err
			},
			Find: func(c Client) [][]byte {
				if b := new(Buffer); add(b, c.Account) {
					return [][]byte{b.Bytes}
				}
				return nil
			},
		}
	}
	def := spelt(normalize)
	def.Raw = spelt(func(name string) string { return name })
	return def
}

// Spelling returns the account in a key that b has read, or else the value of its last part.
func (b *Buffer) Spelling(key []byte) (name string) {
	for isAccount := false; len(key) > 0; {
		var p part
		p, key = cutPart(key)
		if p.kind == Account || !isAccount {
			name, isAccount = string(p.value), p.kind == Account
		}
	}
	for _, read := range b.cache { // a key holds only the start of a long value
		if len(name) > maxValue && len(read.value) > maxValue && string(AppendPart(nil, Account, "", read.value)[3:]) == name {
			return strings.Clone(read.value)
		}
	}
	return name
}
