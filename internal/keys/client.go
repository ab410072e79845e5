package keys

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Client is core.Client: the parts of a key as a person types them.
type Client struct {
	Address, APIKey, Account, Device, User, Route string
	Named                                         map[string]string
}

// Field is core.ClientField: one part of a Client.
type Field struct {
	Field, Name string
	Secret      bool
}

// FieldOf returns the part of a Client that finds a key of one kind, from the named source.
func FieldOf(kind Kind, source string) []Field {
	return []Field{map[Kind]Field{
		Address: {Field: "address"}, Account: {Field: "account"}, User: {Field: "user"}, Route: {Field: "route"},
		APIKey: {"apiKey", source, true}, Bearer: {"apiKey", "Authorization", true},
		Func: {"named", source, false}, Secret: {"named", source, true},
	}[kind]}
}

// ParseClientAddress reads Client.Address, which may be an IPv6 network as [Show] writes it.
func ParseClientAddress(text string) netip.Addr {
	text, _, isNetwork := strings.Cut(strings.TrimSpace(text), "/")
	if addr := ParseAddress(text); !isNetwork || addr.Is6() {
		return addr
	}
	return netip.Addr{} // an IPv4 network is many clients
}

// FindPart returns the key for a value that a person typed, unless it is blank.
func FindPart(kind Kind, name, value string) [][]byte {
	if kind != Func && kind != Secret { // an application's own value is taken as it is
		value = strings.TrimSpace(value)
	}
	if value == "" {
		return nil
	}
	return [][]byte{AppendPart(nil, kind, name, value)}
}

// Pairs is every key of starts followed by every key of ends.
func Pairs(starts, ends [][]byte) (joined [][]byte) {
	for _, start := range starts {
		for _, end := range ends {
			joined = append(joined, slices.Concat(start, end))
		}
	}
	return joined
}

// maxShown is the most characters of one part that are shown.
const maxShown = 64

// Show returns a key as an operator may see it, and as a client that would find
// it again. The client is empty if a part is secret, or could not be typed as it is.
func Show(key []byte) (text string, c Client) {
	var shown []string
	findable := true
	for len(key) > 0 {
		var p part
		p, key = cutPart(key)
		kind, name, value := p.kind, string(p.name), string(p.value)
		shown = append(shown, showPart(kind, name, value))
		c.set(p.kind, p.name, typed(kind, value))
		isText := kind == Address || kind == Device || utf8.ValidString(value) && (kind == Func || kind == Account || value == strings.TrimSpace(value))
		findable = findable && isText && len(value) <= maxValue && kind != APIKey && kind != Bearer && kind != Secret
	}
	if !findable {
		c = Client{}
	}
	return strings.Join(shown, " + "), c
}

// typed returns a part's value as a person would type it.
func typed(kind Kind, value string) string {
	switch kind {
	case Address:
		return showAddress(value)
	case Device:
		return hex.EncodeToString([]byte(value))
	default:
		return value
	}
}

func (c *Client) set(kind Kind, name []byte, value string) {
	switch kind {
	case Address:
		c.Address = value
	case APIKey, Bearer:
		c.APIKey = value
	case Device:
		c.Device = value
	case Account:
		c.Account = value
	case User:
		c.User = value
	case Route:
		c.Route = value
	case Func, Secret:
		if c.Named == nil {
			c.Named = map[string]string{}
		}
		c.Named[string(name)] = value
	}
}

// Client returns who is counted under a key that b has read, secrets included. Its strings are copies.
func (b *Buffer) Client(key []byte) (c Client) {
	for len(key) > 0 {
		var p part
		p, key = cutPart(key)
		switch {
		case p.kind == Address && len(p.value) == 4: // spared an allocation
			var text [len("255.255.255.255")]byte
			c.Address = b.text.Copy(netip.AddrFrom4([4]byte(p.value)).AppendTo(text[:0]))
		case len(p.value) > maxValue:
			c.set(p.kind, p.name, b.whole(p.value))
		case len(p.value) > 0:
			c.set(p.kind, p.name, typed(p.kind, b.text.Copy(p.value)))
		}
	}
	return c
}

// Only returns the part of c that a key from [Def.Find] is made of, as a request would spell it.
func (c Client) Only(key []byte) Client {
	var b Buffer
	for _, value := range slices.AppendSeq([]string{c.APIKey, c.Account, c.User, c.Route}, maps.Values(c.Named)) {
		trimmed := strings.TrimSpace(value)
		b.long = append(b.long, value, trimmed, strings.ToLower(trimmed), Credentials(value, "Bearer"))
	}
	return b.Client(key)
}

// whole returns the long value that a key has shortened to this.
func (b *Buffer) whole(shortened []byte) string {
	for _, value := range b.long {
		if digest := digestOf(value); bytes.HasSuffix(shortened, digest[:]) {
			return strings.Clone(value)
		}
	}
	return ""
}

// Credentials returns what follows the scheme in an Authorization line, or "".
func Credentials(line, scheme string) string {
	line = strings.TrimSpace(line)
	space := strings.IndexAny(line, " \t")
	if space < 0 || !strings.EqualFold(line[:space], scheme) {
		return ""
	}
	return strings.TrimSpace(line[space:])
}

// showPart returns one part of a key as it may be shown.
func showPart(kind Kind, name, value string) string {
	switch kind {
	case Address:
		return showAddress(value)
	case APIKey:
		return "API key " + maskPart(value)
	case Bearer:
		return "token " + maskPart(value)
	case Secret:
		return name + " " + maskPart(value)
	case Device:
		return fmt.Sprintf("device %.4x", value)
	case Account:
		name = "account"
	case User:
		name = "user"
	case Route:
		name = "route"
	case Global:
		return "everybody"
	}
	return name + " " + shorten(value)
}

func showAddress(value string) string {
	if len(value) == 0 {
		return "Unix socket or unreadable address" // they are stored as one key
	}
	if addr, ok := netip.AddrFromSlice([]byte(value)); ok {
		return addr.String()
	}
	return netip.PrefixFrom(netip.AddrFrom16([16]byte([]byte(value))), int(value[16])).String()
}

// AppendMask shows a secret as the start of its SHA-256, which its holder can match.
func AppendMask(dst []byte, secret string) []byte {
	sum := digestOf(secret)
	return hex.AppendEncode(append(dst, "sha256:"...), sum[:4])
}

func maskPart(value string) string {
	if len(value) > maxValue {
		return fmt.Sprintf("sha256:%x", value[len(value)-sha256.Size:][:4])
	}
	return string(AppendMask(nil, value))
}

// shorten also replaces what could break a line, or reorder the text around it.
func shorten(value string) string {
	long := len(value) > maxValue
	if long {
		value = value[:len(value)-sha256.Size]
	}
	runes := []rune(value)
	if long || len(runes) > maxShown {
		runes = append(runes[:min(len(runes), maxShown)], '…')
	}
	for i, r := range runes {
		if !unicode.IsPrint(r) {
			runes[i] = unicode.ReplacementChar
		}
	}
	return string(runes)
}
