package runner

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/bindiff"
	"github.com/nomade2e/nomad-e2e/internal/verdict"
)

// chancesToFail estimates, for --fail-fast, each case's chance to fail, in proportion to the others'.
//
// Each task that a case runs is a chance to break a rule. Code in which Nomad has had a bug tends to have the next, so a
// case counts double if a defect of any release names it. Each changed function is as likely as any other to be at fault.
// It favours the cases whose name or rule has one of its words, by how few of them do.
func chancesToFail(cases []Case, defects verdict.Defects, changed []bindiff.Function) map[string]float64 {
	usual, about := make([]float64, len(cases)), subjects{found: map[string][]int{}}
	for i, c := range cases {
		if usual[i] = float64(max(c.Needs.Tasks, c.Needs.Agents())); c.Core || defects.Name(c.Name) {
			usual[i] *= 2
		}
		about.words = append(about.words, stems(c.Name+" "+c.Rule))
	}
	if len(changed) == 0 {
		changed = []bindiff.Function{{}} // it has no words, and so favours no case
	}
	chances := map[string]float64{}
	for _, f := range changed {
		weights := slices.Clone(usual)
		for _, word := range wordsOf(f) {
			matching := about.casesWith(word)
			for _, i := range matching {
				weights[i] *= float64(len(cases)) / float64(len(matching))
			}
		}
		var sum float64
		for _, weight := range weights {
			sum += weight
		}
		for i, c := range cases {
			chances[c.Name] += weights[i] / sum
		}
	}
	return chances
}

// subjects has the stems of each case's name and rule.
type subjects struct {
	words [][]string
	found map[string][]int
}

// casesWith returns the indexes of the cases that have a word of Nomad's code, or one of the rules' words for it.
func (s subjects) casesWith(word string) []int {
	if cases, known := s.found[word]; known {
		return cases
	}
	wanted := append(stems(rulesWords[word]), word)
	var cases []int
	for i, words := range s.words {
		has := func(want string) bool {
			return slices.ContainsFunc(words, func(have string) bool { return sameWord(want, have) })
		}
		if slices.ContainsFunc(wanted, has) {
			cases = append(cases, i)
		}
	}
	s.found[word] = cases
	return cases
}

// sameWord also takes a word for its abbreviation, as in alloc, and for a package that begins with it, as in volumewatcher.
func sameWord(a, b string) bool {
	return a == b || min(len(a), len(b)) >= 5 && (strings.HasPrefix(a, b) || strings.HasPrefix(b, a))
}

// rulesWords has, for a stem in Nomad's code, what the scenarios' rules say in its place.
var rulesWords = map[string]string{
	"preempt":      "evict priority",
	"rank":         "overlap port core memory affinity",
	"fit":          "overlap port core memory",
	"network":      "port bridge",
	"cpuset":       "core",
	"feasibl":      "constraint datacenter pool placed",
	"propertyset":  "distinct spread",
	"heartbeat":    "disconnect down cut",
	"taint":        "disconnect lost drain",
	"allocwatch":   "predecessor overlap disk sticky",
	"allochealth":  "health deployment",
	"allocdir":     "disk folder",
	"taskenv":      "environment interpolate meta",
	"tasklifecycl": "lifecycle prestart poststop sidecar",
	"gc":           "collect garbage",
	"fsm":          "snapshot failover",
	"lead":         "failover",
	"eval":         "evaluation",
	"diff":         "plan field",
}

// fillers are in the names of Nomad's functions whatever those are about.
var fillers = stems("nomad structs func endpoint hook runner allocrunner taskrunner get set new next run watch handle compute make is has should " +
	"and or not for by to from in on of with if all state store impl util copy add apply filter process find check result")

// wordsOf returns the stems in a function's package, type, name and file.
func wordsOf(f bindiff.Function) []string {
	name, _, _ := strings.Cut(f.Name, "[") // its type arguments
	words := stems(path.Base(name) + " " + strings.TrimSuffix(path.Base(f.File), ".go"))
	slices.Sort(words)
	// A word counts once, also where the package has it in a longer one.
	return slices.CompactFunc(slices.DeleteFunc(words, func(w string) bool { return slices.Contains(fillers, w) }), sameWord)
}

var (
	// wordPattern splits CSIVolumeClaim as it does csi_volume_claim.
	wordPattern = regexp.MustCompile(`CSI|ACL|GC|FSM|CPU|[A-Z]?[a-z]+`)
	ending      = regexp.MustCompile(`^(.{3,}?)(ible|ion|ing|er|ed|e|y|ie)?s?$`)
)

func stems(text string) []string {
	words := wordPattern.FindAllString(text, -1)
	for i, word := range words {
		words[i] = ending.ReplaceAllString(strings.ToLower(word), "$1")
	}
	return words
}
