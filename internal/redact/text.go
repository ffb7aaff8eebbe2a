// Package redact keeps users' free text, where their secrets are, out of what a run leaves behind.
//
// It does not guess which values are secret. Of jobs and nodes it keeps only the fields that are known to be names or
// settings. From logs and messages it removes whatever the user is known to have written.
package redact

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// key is random, so that equal texts have equal hashes within a run, but a hash cannot be used to guess its text.
var key = []byte(rand.Text())

// Hash returns a short keyed hash in hexadecimal.
func Hash(text string) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return fmt.Sprintf("%.4x", mac.Sum(nil))
}

func digest(text string) string { return "[redacted " + Hash(text) + "]" }

// ngramLength is the shortest match that counts as the user's text. Less, such as "true", would match everywhere.
const ngramLength = 6

// minPhraseLength is the same limit for several words. It is higher because short phrases are common.
const minPhraseLength = 12

// An ngram is a run of lower-case bytes. Unlike a whole value, it matches text that is truncated or escaped.
type ngram [ngramLength]byte

type ngrams map[ngram]bool

func eachNgram(text string, do func(at int, p ngram)) {
	lower := lowerASCII([]byte(text))
	for at := 0; at+ngramLength <= len(lower); at++ {
		do(at, ngram(lower[at:at+ngramLength]))
	}
}

// add adds the n-grams of each word, without the punctuation around it, unless they are in except.
func (set ngrams) add(text string, except ngrams) {
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '"' || r == '\'' }) {
		eachNgram(strings.Trim(word, "${}[]()<>,;:.="), func(_ int, p ngram) {
			if !except[p] {
				set[p] = true
			}
		})
	}
}

// Text remembers what a user has written, and removes it from other text. Its zero value is ready for use.
type Text struct {
	mu sync.RWMutex
	// An n-gram is hidden only if it is private and not also public.
	private, public ngrams
	// names has each word of the allowed names, including those too short for an n-gram.
	names map[string]bool
	// phrases has the private lines of several words. It is filled only after FromUser.
	fromUser bool
	phrases  []string
}

// FromUser marks the scenario as written by a user. Skeleton then hides unknown words even if Hide was never called, and
// Scrub also hides phrases that consist of short words.
func (t *Text) FromUser() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fromUser = true
}

// Hide marks free text as private.
func (t *Text) Hide(texts ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.private == nil {
		t.private = ngrams{}
	}
	for _, text := range texts {
		t.private.add(text, ours().ngrams)
		if t.fromUser {
			t.addPhrases(text)
		}
	}
}

// addPhrases splits text at what quoting would escape, so that a phrase also matches when quoted.
func (t *Text) addPhrases(text string) {
	for phrase := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("\n\t\"'\\<>&=", r) }) {
		phrase = strings.TrimSpace(phrase)
		if len(phrase) >= minPhraseLength && strings.Contains(phrase, " ") && !IsOurs(phrase) && !slices.Contains(t.phrases, phrase) {
			t.phrases = append(t.phrases, phrase)
		}
	}
}

// Allow marks names as public, so that they are shown wherever they occur.
func (t *Text) Allow(names ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.public == nil {
		t.public, t.names = ngrams{}, map[string]bool{}
	}
	for _, name := range names {
		t.public.add(name, nil)
		for _, w := range word.FindAllString(name, -1) {
			t.names[strings.ToLower(w)] = true
		}
	}
}

// HideFile calls Hide on a file, or on only the values if it is HCL. Comments never reach a cluster, and hiding their
// English would remove ordinary words from Nomad's messages.
func (t *Text) HideFile(name string, content []byte) {
	file, problems := hclsyntax.ParseConfig(content, name, hcl.InitialPos)
	body, ok := file.Body.(*hclsyntax.Body)
	// A file of KEY=value lines parses as HCL, but is plain text unless its name or its blocks say otherwise.
	if !ok || !strings.HasSuffix(name, ".hcl") && !strings.HasSuffix(name, ".nomad") && (problems.HasErrors() || len(body.Blocks) == 0) {
		t.Hide(string(content))
		return
	}
	t.allowNames(body)
	tokens, _ := hclsyntax.LexConfig(content, name, hcl.InitialPos) // the lexer continues after errors
	for i, token := range tokens {
		// A value whose quotes were forgotten is a bare word. The last token is the end of the file.
		bare := token.Type == hclsyntax.TokenIdent && i > 0 && tokens[i-1].Type == hclsyntax.TokenEqual && !slices.Contains(afterReference, tokens[i+1].Type)
		if bare || token.Type == hclsyntax.TokenQuotedLit || token.Type == hclsyntax.TokenStringLit || token.Type == hclsyntax.TokenNumberLit {
			t.Hide(string(token.Bytes))
		}
	}
}

// afterReference is what follows the first word of a variable's use or a function's call.
var afterReference = []hclsyntax.TokenType{hclsyntax.TokenDot, hclsyntax.TokenOParen}

// ScrubHCL is Scrub for a file that was passed to HideFile. It removes the comments, which HideFile skips.
func (t *Text) ScrubHCL(content []byte) string {
	tokens, _ := hclsyntax.LexConfig(content, "", hcl.InitialPos) // the lexer continues after errors
	var kept []byte
	from := 0
	for _, token := range tokens {
		if token.Type == hclsyntax.TokenComment {
			kept = append(kept, content[from:token.Range.Start.Byte]...)
			from = token.Range.Start.Byte + len(bytes.TrimRight(token.Bytes, "\r\n"))
		}
	}
	return t.Scrub(string(append(kept, content[from:]...)))
}

func (t *Text) allowNames(body *hclsyntax.Body) {
	for name := range body.Attributes {
		t.Allow(name)
	}
	for _, block := range body.Blocks {
		t.Allow(append([]string{block.Type}, block.Labels...)...)
		t.allowNames(block.Body)
	}
}

// Scrub puts a digest in place of each token, each key, and each word that contains a private n-gram.
func (t *Text) Scrub(text string) string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, phrase := range t.phrases {
		// Test first: few messages contain a phrase, and a digest is costly.
		if strings.Contains(text, phrase) {
			text = strings.ReplaceAll(text, phrase, digest(phrase))
		}
	}
	// The patterns come before the n-grams, which could hide the name that a token is found by.
	text = String(text)
	if len(t.private) == 0 {
		return text
	}
	var out strings.Builder
	from, to := 0, 0 // the span that is to be hidden next
	flush := func() {
		if from < to {
			out.WriteString(digest(text[from:to]))
		}
	}
	eachNgram(text, func(at int, p ngram) {
		if !t.private[p] || t.public[p] || at+ngramLength <= to {
			return
		}
		start, end := at, at+ngramLength
		for start > to && inWord(text[start-1]) {
			start--
		}
		for end < len(text) && inWord(text[end]) {
			end++
		}
		if start > to {
			flush()
			out.WriteString(text[to:start])
			from = start
		}
		to = end
	})
	flush()
	out.WriteString(text[to:])
	return out.String()
}

// inWord reports whether b is part of a word. All non-ASCII bytes are, so that no character is split.
func inWord(b byte) bool {
	return b > unicode.MaxASCII || unicode.IsLetter(rune(b)) || unicode.IsDigit(rune(b)) || strings.IndexByte("-_!@#%^&*+~?", b) >= 0
}

var (
	word = regexp.MustCompile(`\[redacted [0-9a-f]+\]|[\pL\pN]+`)
	// These are counts, ports, durations and versions.
	smallNumber = regexp.MustCompile(`^\d{1,5}(ms|s|m|h)?$`)
)

// Skeleton is Scrub for text that is all the user's, such as a task's output. A secret could have any form there, so it
// keeps only allowed names and words from our own files. If the user wrote nothing, it only calls Scrub.
func (t *Text) Skeleton(text string) string { return t.hideUnknownWords(text, 0) }

// ShortWords is Skeleton for a command's output, which has to show why a step failed.
// It also keeps the words that are too short for Scrub to recognise.
func (t *Text) ShortWords(text string) string { return t.hideUnknownWords(text, ngramLength) }

func (t *Text) hideUnknownWords(text string, minLength int) string {
	text = t.Scrub(text)
	t.mu.RLock()
	defer t.mu.RUnlock()
	if len(t.private) == 0 && !t.fromUser {
		return text
	}
	return word.ReplaceAllStringFunc(text, func(w string) string {
		if lower := strings.ToLower(w); w[0] == '[' || len(w) < minLength || ours().words[lower] || t.names[lower] || smallNumber.MatchString(w) {
			return w
		}
		return digest(w)
	})
}
