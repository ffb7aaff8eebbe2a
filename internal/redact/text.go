// Package redact keeps users' free text, where their secrets are, out of what a run leaves behind.
//
// Nothing is recognised as a secret. Jobs and nodes are stored field by field, and a field is kept
// only if it is known to be a name or a setting. Logs and messages are text of Nomad's in which a user's
// may be quoted, so from those goes whatever the user is known to have written.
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

// key makes a digest the same for the same text within a run, so that
// values can still be compared, and useless for guessing the text.
var key = []byte(rand.Text())

func digest(text string) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return fmt.Sprintf("[redacted %.4x]", mac.Sum(nil))
}

// shortest is the length from which a piece of the user's text is recognised in another text.
// Shorter ones, such as "dc1" or "true", would match all over it.
const shortest = 6

// shortestPhrase is the same for several words, of which a few short ones are common in any message.
const shortestPhrase = 12

// A piece is so many bytes in a row, in lower case. Going by pieces, and not by whole
// values, finds a value that is quoted in part, escaped, or joined to something else.
type piece [shortest]byte

type pieces map[piece]bool

// eachPiece calls do with the offset and the value of each piece of a text.
func eachPiece(text string, do func(at int, p piece)) {
	lower := lowerASCII([]byte(text))
	for at := 0; at+shortest <= len(lower); at++ {
		do(at, piece(lower[at:at+shortest]))
	}
}

// add takes in the pieces of a text's words. White space, quotes and the punctuation around a word are syntax.
func (set pieces) add(text string) {
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '"' || r == '\'' }) {
		eachPiece(strings.Trim(word, "${}[]()<>,;:.="), func(_ int, p piece) { set[p] = true })
	}
}

// Text knows what a user has written, and takes it out of other text. Its zero value is ready for use.
type Text struct {
	mu sync.RWMutex
	// A piece that is public as well as private is no secret.
	private, public pieces
	// names has the public words that are too short to have pieces.
	names map[string]bool
	// fromUser is set by FromUser, and phrases has the lines of several words that were hidden since.
	fromUser bool
	phrases  []string
}

// FromUser says that a user wrote what the scenario runs. Skeleton then trusts no word, even
// if nothing has been hidden, and a phrase is recognised even if each of its words is short.
func (t *Text) FromUser() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.fromUser = true
}

// Hide takes note of free text.
func (t *Text) Hide(texts ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, text := range texts {
		found := pieces{}
		found.add(text)
		for p := range found {
			if ours().pieces[p] {
				continue
			}
			if t.private == nil {
				t.private = pieces{}
			}
			t.private[p] = true
		}
		if t.fromUser {
			t.addPhrases(text)
		}
	}
}

// addPhrases splits a text where quoting it would change it.
func (t *Text) addPhrases(text string) {
	for phrase := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("\n\t\"'\\<>&=", r) }) {
		phrase = strings.TrimSpace(phrase)
		if len(phrase) >= shortestPhrase && strings.Contains(phrase, " ") && !IsOurs(phrase) && !slices.Contains(t.phrases, phrase) {
			t.phrases = append(t.phrases, phrase)
		}
	}
}

// Allow takes note of names, which may be shown wherever they are found.
func (t *Text) Allow(names ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.public == nil {
		t.public, t.names = pieces{}, map[string]bool{}
	}
	for _, name := range names {
		t.public.add(name)
		for _, w := range word.FindAllString(name, -1) {
			t.names[strings.ToLower(w)] = true
		}
	}
}

// HideFile takes note of a file. Of HCL, only the values are free text. Its comments do not reach a
// cluster, and their plain English would take words out of Nomad's messages.
func (t *Text) HideFile(name string, content []byte) {
	file, problems := hclsyntax.ParseConfig(content, name, hcl.InitialPos)
	body, ok := file.Body.(*hclsyntax.Body)
	// KEY=value is HCL too, but not meant as such.
	if !ok || !strings.HasSuffix(name, ".hcl") && !strings.HasSuffix(name, ".nomad") && (problems.HasErrors() || len(body.Blocks) == 0) {
		t.Hide(string(content))
		return
	}
	t.allowNames(body)
	tokens, _ := hclsyntax.LexConfig(content, name, hcl.InitialPos) // it goes on after a mistake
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

// ScrubHCL is Scrub for a file that HideFile has seen. It leaves out the comments, which HideFile does not take note of.
func (t *Text) ScrubHCL(content []byte) string {
	tokens, _ := hclsyntax.LexConfig(content, "", hcl.InitialPos) // it goes on after a mistake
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

// Scrub returns a text with a digest in place of each word that has a piece of the user's free text, and of each token or key.
func (t *Text) Scrub(text string) string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for _, phrase := range t.phrases {
		// Every message of a history comes through here, and few hold a phrase, so the digest is made only for those.
		if strings.Contains(text, phrase) {
			text = strings.ReplaceAll(text, phrase, digest(phrase))
		}
	}
	if len(t.private) == 0 {
		return String(text)
	}
	var out strings.Builder
	from, to := 0, 0 // the stretch that is to be hidden next
	hide := func() {
		if from < to {
			out.WriteString(digest(text[from:to]))
		}
	}
	eachPiece(text, func(at int, p piece) {
		if !t.private[p] || t.public[p] || at+shortest <= to {
			return
		}
		start, end := at, at+shortest
		for start > to && inWord(text[start-1]) {
			start--
		}
		for end < len(text) && inWord(text[end]) {
			end++
		}
		if start > to {
			hide()
			out.WriteString(text[to:start])
			from = start
		}
		to = end
	})
	hide()
	out.WriteString(text[to:])
	return String(out.String())
}

// inWord takes in all that is not ASCII, so that no character is cut in two.
func inWord(b byte) bool {
	return b > unicode.MaxASCII || unicode.IsLetter(rune(b)) || unicode.IsDigit(rune(b)) || strings.IndexByte("-_!@#%^&*+~?", b) >= 0
}

var (
	word = regexp.MustCompile(`\[redacted [0-9a-f]+\]|[\pL\pN]+`)
	// These are counts, ports, durations and versions.
	smallNumber = regexp.MustCompile(`^\d{1,5}(ms|s|m|h)?$`)
)

// Skeleton is Scrub for a text that is all the user's, such as a task's output. A secret may be there in any
// form, so only the words that are known to be names or ours are kept. If the user has written nothing, all is.
func (t *Text) Skeleton(text string) string { return t.hideUnknownWords(text, 0) }

// ShortWords is Skeleton for a command's output, which has to show why a step failed.
// It also keeps the words that are too short for Scrub to recognise.
func (t *Text) ShortWords(text string) string { return t.hideUnknownWords(text, shortest) }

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
