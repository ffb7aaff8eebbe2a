package report

// Printable and MarkdownText keep users' text as text in reports that other packages word.
var Printable, MarkdownText = printable, markdownText
