package coverage

import (
	"go/scanner"
	"go/token"
	"slices"
	"strings"
)

// sourceLine is a line of Go that a diff shows.
type sourceLine struct {
	number int
	text   string
	tokens []string
	// columns has where its tokens begin, from 1 and in bytes as in a profile.
	// It leaves out closing brackets and the like, which do nothing, and lie outside their statement's block or inside the next.
	columns []int
	// changed is set if the line is new, and has code.
	changed bool
}

func (l sourceLine) hasCode() bool { return len(l.columns) > 0 }

var punctuation = []token.Token{token.LBRACE, token.RBRACE, token.RPAREN, token.RBRACK, token.COMMA, token.SEMICOLON}

// scanLines splits consecutive lines into tokens. They are only a part of a file, so errors are expected, and ignored.
func scanLines(texts []string, first int) []sourceLine {
	lines := make([]sourceLine, len(texts))
	for i, text := range texts {
		lines[i] = sourceLine{number: first + i, text: text}
	}
	source := []byte(strings.Join(texts, "\n"))
	// If the lines begin in the middle of a /* comment */, blank the rest of that out.
	if end := slices.IndexFunc(texts, func(text string) bool { return strings.TrimSpace(text) == "*/" }); end >= 0 {
		if comment := strings.Join(texts[:end+1], "\n"); !strings.Contains(comment, "/*") {
			source = append([]byte(strings.Repeat("\n", end)), source[len(comment):]...)
		}
	}
	positions := token.NewFileSet().AddFile("", -1, len(source))
	var s scanner.Scanner
	s.Init(positions, source, nil, 0)
	for {
		pos, kind, literal := s.Scan()
		if kind == token.EOF {
			return lines
		} else if kind == token.SEMICOLON && literal == "\n" {
			continue // the scanner has put it in
		}
		at := positions.PositionFor(pos, false)
		// A raw string can have several lines.
		for i, part := range strings.Split(literal, "\n") {
			line := &lines[at.Line-1+i]
			if line.tokens = append(line.tokens, kind.String()+part); !slices.Contains(punctuation, kind) {
				line.columns = append(line.columns, at.Column)
			}
			at.Column = 1
		}
	}
}

func tokensOf(lines []sourceLine) (tokens []string) {
	for _, line := range lines {
		tokens = append(tokens, line.tokens...)
	}
	return tokens
}
