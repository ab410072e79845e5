package keys

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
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
		kind, name, value := p.kind, p.name, p.value
		shown = append(shown, c.setPart(kind, name, value))
		isText := kind == Address || kind == Device || utf8.ValidString(value) && (kind == Func || kind == Account || value == strings.TrimSpace(value))
		findable = findable && isText && len(value) <= maxValue && kind != APIKey && kind != Bearer && kind != Secret
	}
	if !findable {
		c = Client{}
	}
	return strings.Join(shown, " + "), c
}

// setPart records one part of a key in c, and returns it as it may be shown.
func (c *Client) setPart(kind Kind, name, value string) string {
	switch kind {
	case Address:
		c.Address = showAddress(value)
		return c.Address
	case APIKey:
		return "API key " + maskPart(value)
	case Bearer:
		return "token " + maskPart(value)
	case Secret:
		return name + " " + maskPart(value)
	case Device:
		c.Device = hex.EncodeToString([]byte(value))
		return "device " + c.Device[:min(8, len(c.Device))]
	case Account:
		c.Account, name = value, "account"
	case User:
		c.User, name = value, "user"
	case Route:
		c.Route, name = value, "route"
	case Func:
		if c.Named == nil {
			c.Named = map[string]string{}
		}
		c.Named[name] = value
	default:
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
