package account

import (
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// Folding keeps Turkish İ and ı apart from i, but strings.ToLower and ToUpper
// do not, and applications use those.
var plainI = strings.NewReplacer("i\u0307", "i", "ı", "i")

// Normalize trims a name, and applies NFKC and case folding.
func Normalize(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		name = norm.NFKC.String(plainI.Replace(cases.Fold().String(norm.NFKC.String(name))))
	}
	return strings.ToLower(strings.TrimSpace(name))
}
