// Package redact keeps tokens and private keys out of what a run leaves behind.
package redact

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
)

// In each pattern the secret is the last group. No match spans a quote that is
// not escaped, so JSON stays JSON.
var patterns = []struct {
	hints   []string // one of them, in lower case, is in any text that matches
	pattern *regexp.Regexp
}{
	{[]string{"private key"}, regexp.MustCompile(`(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[^"]*?-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----)`)},
	{[]string{"eyj"}, regexp.MustCompile(`\b(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})`)},
	{[]string{"hvs.", "hvb.", "hvr."}, regexp.MustCompile(`\b(hv[sbr]\.[\w-]{20,})`)},
	{secretWords, regexp.MustCompile(`(?i)` + secretName + `"\s*[:=]\s*"((?:[^"\\\n]|\\.)+)"`)},
	{secretWords, regexp.MustCompile(`(?i)` + secretName + `\s*=\s*"((?:[^"\\\s,:}\]])(?:[^"\\\n]|\\.)*)"`)},
	{secretWords, regexp.MustCompile(`(?i)` + secretName + `(?:\\")?\s*[:=] ?(?:\\"|')?([\w+/.~@!%^*#-]{6,}=*)`)},
}

var secretWords = []string{"token", "secret", "password", "key", "encrypt"}

const secretName = `(?:token|secret|secret_?id|password|(?:api|access|private|secret)[_-]?key|\bencrypt)`

// key makes a stand-in the same for the same secret within a run, so that
// values can still be compared, and useless for guessing it.
var key = []byte(rand.Text())

// Bytes returns text with each secret replaced by a stand-in.
func Bytes(text []byte) []byte {
	lower := bytes.ToLower(text)
	for _, p := range patterns {
		for _, hint := range p.hints {
			if bytes.Contains(lower, []byte(hint)) {
				text = replace(text, p.pattern)
				break
			}
		}
	}
	return text
}

// String is Bytes for a string.
func String(text string) string { return string(Bytes([]byte(text))) }

func replace(text []byte, pattern *regexp.Regexp) []byte {
	var out []byte
	done := 0
	for _, match := range pattern.FindAllSubmatchIndex(text, -1) {
		from, to := match[len(match)-2], match[len(match)-1]
		// What Nomad interpolates is a reference, and not itself secret.
		if secret := text[from:to]; !bytes.HasPrefix(secret, []byte("[redacted")) && !bytes.HasPrefix(secret, []byte("${")) {
			mac := hmac.New(sha256.New, key)
			mac.Write(secret)
			out, done = fmt.Appendf(append(out, text[done:from]...), "[redacted %x]", mac.Sum(nil)[:3]), to
		}
	}
	if done == 0 {
		return text
	}
	return append(out, text[done:]...)
}

// Writer redacts each Write by itself, so a secret must not span two.
func Writer(w io.Writer) io.Writer { return writer{w} }

type writer struct{ io.Writer }

func (w writer) Write(text []byte) (int, error) {
	if _, err := w.Writer.Write(Bytes(text)); err != nil {
		return 0, err
	}
	return len(text), nil
}
