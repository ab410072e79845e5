package admin

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"strings"
)

var (
	//go:embed page/page.html
	markup string
	//go:embed page/page.css
	style string
	//go:embed page/common.js
	commonJS string
	//go:embed page/standings.js
	standingsJS string
	//go:embed page/verdicts.js
	verdictsJS string
	//go:embed page/form.js
	formJS string
	//go:embed page/actions.js
	actionsJS string
	//go:embed page/guards.js
	guardsJS string

	script = commonJS + standingsJS + verdictsJS + formJS + actionsJS + guardsJS

	page = []byte(strings.NewReplacer("<style>", "<style>"+style, "<script>", "<script>"+script).Replace(markup))

	// Only the page's own style and script may run, and they may reach only its origin.
	contentPolicy = "default-src 'none'; style-src " + hashOf(style) + "; script-src " + hashOf(script) +
		"; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)

// hashOf allows for a checkout with CRLF, which a browser turns into LF first.
func hashOf(inline string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(inline, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
