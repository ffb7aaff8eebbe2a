package redact

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
)

// patterns find the secrets that a cluster generates, which are in none of the user's files. The secret is each pattern's
// last group. No match spans an unescaped quote, so JSON stays valid.
var patterns = []struct {
	hints   []string // one of them, in lower case, starts at most maxLead bytes into any match
	pattern *regexp.Regexp
}{
	{[]string{"-----begin "}, nearby(`(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[^"]*?-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----)`)},
	// A key that was cut short.
	{[]string{"-----begin "}, nearby(`(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:(?:\s|\\[nr])*[A-Za-z0-9+/=]{16,})+)`)},
	{[]string{"eyj"}, nearby(wordStart + `(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})`)},
	{[]string{"hvs.", "hvb.", "hvr."}, nearby(wordStart + `(hv[sbr]\.[\w-]{20,})`)},
	{[]string{"bearer "}, nearby(wordStart + `[Bb]earer ([\w+/.~-]{16,}=*)`)},
	// "name": "value"
	{secretWords, nearby(secretName + `"\s*[:=]\s*(?:\[\s*)?"((?:[^"\\\n]|\\.)+)"`)},
	// name = "value", and name: "value"
	{secretWords, nearby(secretName + `\s*[:=]\s*\[?"((?:[^"\\\s,:}\]]|\\.)(?:[^"\\\n]|\\.)*)"`)},
	// Either of those inside a string.
	{secretWords, nearby(secretName + `(?:\\")?\s*[:=]\s*\[?\\"((?:[^"\\\n]|\\\\\\"|\\[^"])+)\\"`)},
	// name='value'
	{secretWords, nearby(secretName + `\s*[:=] *'([^'"\\\n]+)'`)},
	// name=value
	{secretWords, nearby(secretName + `\s*= *` + bareValue)},
	// name: value, unless what follows is the first key=value of a log line's fields.
	{secretWords, nearby(secretName + `(?:: [a-z_]+=[\w"\\\[]|(?:\\")?\s*: *` + bareValue + `)`)},
	{[]string{"-token "}, nearby(`(?:\s|\w)-+token +([\w+/.~-]{16,})`)},
}

var secretWords = []string{"token", "secret", "password", "key", "encrypt"}

const (
	// wordStart also matches after an escaped newline or tab in a JSON string.
	wordStart  = `(?:\b|\\[nrt])`
	secretName = `(?i)(?:token|secret|secret[ _-]?id|password|(?:api|access|private|secret)[_-]?key|` + wordStart + `encrypt)`
	bareValue  = `(?:\\"|['\[])?([\w+/.~@!%^*#-][\w+/.~@!%^*#$&?|-]{5,}=*)`
)

// maxLead is how far before its hint a match can begin.
const maxLead = 12

// nearby anchors a pattern, so that it runs only at a hint. Searching whole logs would double the harness's CPU time.
func nearby(pattern string) *regexp.Regexp {
	return regexp.MustCompile(fmt.Sprintf(`^(?s:.{0,%d}?)(?:%s)`, maxLead, pattern))
}

// String returns s with a digest in place of each token or key.
func String(s string) string {
	text := []byte(s)
	lower := lowerASCII(text)
	for _, p := range patterns {
		if redacted := replace(text, p.pattern, indexAll(lower, p.hints)); redacted != nil {
			text, lower = redacted, lowerASCII(redacted)
		}
	}
	return string(text)
}

// lowerASCII keeps every byte's offset, which bytes.ToLower does not.
func lowerASCII(text []byte) []byte {
	lower := bytes.Clone(text)
	for i, b := range lower {
		if 'A' <= b && b <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return lower
}

func indexAll(text []byte, words []string) (found []int) {
	for _, word := range words {
		for at := 0; ; at++ {
			i := bytes.Index(text[at:], []byte(word))
			if i < 0 {
				break
			}
			at += i
			found = append(found, at)
		}
	}
	slices.Sort(found)
	return found
}

// replace returns nil if it finds no secret.
func replace(text []byte, pattern *regexp.Regexp, hints []int) []byte {
	var out []byte
	done, searched := 0, 0
	for _, hint := range hints {
		if hint < searched {
			continue
		}
		start := max(searched, hint-maxLead)
		match := pattern.FindSubmatchIndex(text[start:])
		if match == nil {
			continue
		}
		searched = start + match[1]
		from, to := start+match[len(match)-2], start+match[len(match)-1]
		if from < start || bytes.HasPrefix(text[max(0, from-1):], []byte("[redacted")) {
			continue
		}
		// "${...}" is a reference that Nomad interpolates, and not a secret.
		if secret := text[from:to]; !bytes.HasPrefix(secret, []byte("[redacted")) && !bytes.HasPrefix(secret, []byte("${")) {
			out, done = append(append(out, text[done:from]...), digest(string(secret))...), to
		}
	}
	if done == 0 {
		return nil
	}
	return append(out, text[done:]...)
}
