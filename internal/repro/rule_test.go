package repro

import (
	"testing"

	"github.com/shoenig/test/must"
)

func TestLabelsStayOutOfTheDescription(t *testing.T) {
	for comment, want := range map[string]string{
		"A drain ends\nwhen its node is empty.\nupstream: 123\nfails: 1.5.6, 1.6.3": "A drain ends when its node is empty.",
		"upstream: 123\nA drain ends.":                                              "A drain ends.",
		"upstream: 123\n\nA drain ends.\n\nMore on it.":                             "A drain ends.",
		"One thing is left on the\nnode: a system job.":                             "One thing is left on the node: a system job.",
		"upstream: 123": "",
		"":              "",
	} {
		must.Eq(t, want, description(comment))
	}
}
