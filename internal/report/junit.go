package report

import (
	"encoding/xml"
	"fmt"
	"math"

	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

type junitCounts struct {
	Tests    int     `xml:"tests,attr"`
	Failures int     `xml:"failures,attr"`
	Errors   int     `xml:"errors,attr"`
	Skipped  int     `xml:"skipped,attr"`
	Time     float64 `xml:"time,attr"`
}

type junitFile struct {
	XMLName xml.Name `xml:"testsuites"`
	Name    string   `xml:"name,attr"`
	junitCounts
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Cases []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string     `xml:"name,attr"`
	Class   string     `xml:"classname,attr"`
	Time    float64    `xml:"time,attr"`
	Failure *junitNote `xml:"failure"`
	Error   *junitNote `xml:"error"`
	Skipped *junitNote `xml:"skipped"`
	Output  string     `xml:"system-out,omitempty"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	// Body is not CDATA, because encoding/xml would then keep the characters that XML forbids.
	Body string `xml:",chardata"`
}

func (n *junitCounts) count(c junitCase) {
	n.Tests++
	n.Time = math.Round((n.Time+c.Time)*1000) / 1000
	switch {
	case c.Failure != nil:
		n.Failures++
	case c.Error != nil:
		n.Errors++
	case c.Skipped != nil:
		n.Skipped++
	}
}

func (f *junitFile) add(name string, cases ...junitCase) {
	suite := junitSuite{Name: name, Cases: cases}
	for i, c := range cases {
		cases[i].Class = name
		suite.count(c)
		f.count(c)
	}
	f.Suites = append(f.Suites, suite)
}

func junit(runs []*verdict.Run, loadErr error) ([]byte, error) {
	file := junitFile{Name: "nomad-e2e"}
	for _, run := range runs {
		seen := map[string]int{}
		for _, results := range families(run.Results) {
			var cases []junitCase
			for _, r := range results {
				c := newJUnitCase(run, r)
				// CI systems merge cases with the same name, which would hide a repeat that failed.
				if seen[r.Name]++; seen[r.Name] > 1 {
					c.Name += fmt.Sprintf(" #%d", seen[r.Name])
				}
				cases = append(cases, c)
			}
			file.add(run.Label()+"."+results[0].Family(), cases...)
		}
		// Results that are missing must not look like results that passed.
		if run.Interrupted {
			file.add(run.Label(), junitCase{Name: "run", Error: &junitNote{Message: "the run was interrupted"}})
		}
	}
	if loadErr != nil {
		file.add("nomad-e2e", junitCase{Name: "results", Error: &junitNote{"some results cannot be read", loadErr.Error()}})
	}
	text, err := xml.MarshalIndent(file, "", "  ")
	return fmt.Appendf(nil, "%s%s\n", xml.Header, text), err
}

func newJUnitCase(run *verdict.Run, r verdict.Result) junitCase {
	c := junitCase{Name: r.Name, Time: r.Seconds}
	switch r.Verdict {
	case verdict.Fail:
		c.Failure = &junitNote{Headline(r), Explain(run, r)}
	case verdict.Error:
		c.Error = &junitNote{Headline(r), Explain(run, r)}
	case verdict.Unsupported:
		c.Skipped = &junitNote{Message: Headline(r)}
	case verdict.Known, verdict.Fixed:
		c.Output = Explain(run, r)
	case verdict.Pass:
		c.Output = unchecked(r)
	}
	return c
}
