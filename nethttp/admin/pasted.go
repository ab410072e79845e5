package admin

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/weir-go/weir/core"
)

var (
	bearer = regexp.MustCompile(`(?i)^bearer\s`)

	// mistakes are what gets pasted in place of a value: from this page, a log or a curl command.
	mistakes = []struct {
		looksLike *regexp.Regexp
		advice    string
	}{
		{regexp.MustCompile(`(?i)sha256:[0-9a-f]{8}\b`), "That is a key's fingerprint, and Weir keeps no keys to match it with. Ask the customer for the key itself."},
		{regexp.MustCompile(`^[\w-]+:\s`), "That looks like a whole header. Give only its value."},
		{regexp.MustCompile("^[\"'`“].*[\"'`”]$"), "That is in quotes. Give it without them."},
		{regexp.MustCompile(`…$`), "That has been shortened. Give the whole value."},
		{regexp.MustCompile(`^(account|user|route) | \+ `), "That looks like a key as this page shows it. Give each part in its own field, without its label."},
	}
)

// checkPasted refuses a value that would be looked up as some other client, who has used
// nothing. Any text can be a real key, so a client for which something is counted passes.
func checkPasted(c core.Client, lookups []lookup) error {
	var headers []string
	for _, l := range lookups {
		if slices.ContainsFunc(l.own, func(s core.Standing) bool { return s.Decision.ResetAfter > 0 && !isAddress(s.Key) }) {
			return nil
		}
		for _, f := range l.status.Fields {
			if f.Field == "apiKey" && f.Name != "Authorization" {
				headers = append(headers, f.Name)
			}
		}
	}
	for _, value := range slices.AppendSeq([]string{c.APIKey, c.Account, c.User}, maps.Values(c.Named)) {
		for _, m := range mistakes {
			if m.looksLike.MatchString(strings.TrimSpace(value)) {
				return errors.New(m.advice)
			}
		}
	}
	if len(headers) > 0 && bearer.MatchString(strings.TrimSpace(c.APIKey)) {
		return errors.New(`"Bearer" is no part of a key in ` + headers[0] + ". Give only what follows it")
	}
	return nil
}
