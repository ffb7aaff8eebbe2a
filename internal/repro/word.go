package repro

import (
	"errors"
	"regexp"
	"strings"
	"unicode"
)

// Word is a word as it is written, with its quotes and $variables.
type Word string

// Quote makes any text without a line break one word. Variables in it still count.
func Quote(text string) Word {
	if text != "" && !strings.ContainsAny(text, "'#") && !strings.ContainsFunc(text, unicode.IsSpace) {
		return Word(text)
	}
	return Word("'" + strings.ReplaceAll(text, "'", "''") + "'")
}

// Words quotes each text.
func Words(texts ...string) []Word {
	var words []Word
	for _, text := range texts {
		words = append(words, Quote(text))
	}
	return words
}

// cutWord takes the first word off a line. There is none once the line ends or a comment begins.
func cutWord(line string) (word Word, rest string, err error) {
	line = strings.TrimLeftFunc(line, unicode.IsSpace)
	if strings.HasPrefix(line, "#") {
		return "", "", nil
	}
	quoted := false
	for i, r := range line {
		if r == '\'' {
			quoted = !quoted
		} else if !quoted && unicode.IsSpace(r) {
			return Word(line[:i]), line[i:], nil
		}
	}
	if quoted {
		return "", "", errors.New("a single quote is not closed")
	}
	return Word(line), "", nil
}

func splitWords(line string) (words []Word, err error) {
	for {
		var word Word
		if word, line, err = cutWord(line); word == "" {
			return words, err
		}
		words = append(words, word)
	}
}

// rewrite drops the quotes, and puts each part inside or outside them through change.
func (w Word) rewrite(change func(part string, quoted bool) string) string {
	var text strings.Builder
	parts := strings.Split(string(w), "'")
	for i, part := range parts {
		// Two quotes in a row, inside quotes, stand for one.
		if part == "" && i%2 == 0 && i > 0 && i < len(parts)-1 {
			text.WriteByte('\'')
		}
		text.WriteString(change(part, i%2 == 1))
	}
	return text.String()
}

// text is the word without its quotes.
func (w Word) text() string {
	return w.rewrite(func(part string, _ bool) string { return part })
}

var (
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	variableUse  = regexp.MustCompile(`\$([A-Za-z_]\w*|\{[A-Za-z_]\w*\})`)
)

// substitute replaces each $name and ${name} for which value has something.
func substitute(text string, value func(name string) (string, bool)) string {
	return variableUse.ReplaceAllStringFunc(text, func(use string) string {
		if v, ok := value(strings.Trim(use, "${}")); ok {
			return v
		}
		return use
	})
}

// variablesIn lists the names that follow a dollar sign.
func variablesIn(text string) []string {
	var names []string
	for _, use := range variableUse.FindAllString(text, -1) {
		names = append(names, strings.Trim(use, "${}"))
	}
	return names
}
