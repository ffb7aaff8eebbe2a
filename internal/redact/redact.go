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

// In each pattern the secret is the last group, if that matches. No match spans a quote that is
// not escaped, so JSON stays JSON.
var patterns = []struct {
	hints   []string // one of them, in lower case, is in any text that matches
	pattern *regexp.Regexp
}{
	{[]string{"private key"}, regexp.MustCompile(`(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[^"]*?-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----)`)},
	// A key that was cut short.
	{[]string{"private key"}, regexp.MustCompile(`(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:(?:\s|\\[nr])*[A-Za-z0-9+/=]{16,})+)`)},
	{[]string{"eyj"}, regexp.MustCompile(wordStart + `(eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,})`)},
	{[]string{"hvs.", "hvb.", "hvr."}, regexp.MustCompile(wordStart + `(hv[sbr]\.[\w-]{20,})`)},
	{[]string{"bearer "}, regexp.MustCompile(wordStart + `[Bb]earer ([\w+/.~-]{16,}=*)`)},
	// "name": "value"
	{secretWords, regexp.MustCompile(secretName + `"\s*[:=]\s*(?:\[\s*)?"((?:[^"\\\n]|\\.)+)"`)},
	// name = "value", and name: "value"
	{secretWords, regexp.MustCompile(secretName + `\s*[:=]\s*\[?"((?:[^"\\\s,:}\]]|\\.)(?:[^"\\\n]|\\.)*)"`)},
	// Either of those inside a string.
	{secretWords, regexp.MustCompile(secretName + `(?:\\")?\s*[:=]\s*\[?\\"((?:[^"\\\n]|\\\\\\"|\\[^"])+)\\"`)},
	// name='value'
	{secretWords, regexp.MustCompile(secretName + `\s*[:=] *'([^'"\\\n]+)'`)},
	// name=value
	{secretWords, regexp.MustCompile(secretName + `\s*= *` + bareValue)},
	// name: value, unless what follows is the first key=value of a log line's fields.
	{secretWords, regexp.MustCompile(secretName + `(?:: [a-z_]+=[\w"\\\[]|(?:\\")?\s*: *` + bareValue + `)`)},
	{[]string{"-token "}, regexp.MustCompile(`\s--?(?:\w+-)?token +([\w+/.~-]{16,})`)},
}

var secretWords = []string{"token", "secret", "password", "key", "encrypt"}

const (
	// wordStart also sees the start of a line inside a JSON string.
	wordStart  = `(?:\b|\\[nrt])`
	secretName = `(?i)(?:token|secret|secret[ _-]?id|password|(?:api|access|private|secret)[_-]?key|` + wordStart + `encrypt)`
	bareValue  = `(?:\\"|['\[])?([\w+/.~@!%^*#-][\w+/.~@!%^*#$&?|-]{5,}=*)`
)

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
		if from < 0 || bytes.HasPrefix(text[max(0, from-1):], []byte("[redacted")) {
			continue
		}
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
