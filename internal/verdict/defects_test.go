package verdict

import (
	"encoding/binary"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

const sample = `format: 1
defects:
  - scenario: Drain/a
    check: x
    releases: ">= 1.7"
    reason: Zoë accepts it
    upstream: "#123"
    expires: 2999-03-31
`

func TestDefectsAsPeopleSaveThem(t *testing.T) {
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+crlf)))
	must.NoError(t, err)
	for name, text := range map[string]string{
		"plain": sample, "BOM": "\ufeff" + sample, "CRLF": crlf, "UTF-16": string(wide),
		"no last newline": strings.TrimSpace(sample), "markers": "# ours\n---\n" + sample + "---\n",
	} {
		t.Run(name, func(t *testing.T) {
			defects, err := ParseDefects([]byte(text), []string{scenario})
			must.NoError(t, err)
			must.Len(t, 1, defects)
			d := defects[0]
			must.Eq(t, []any{scenario, []string{"x"}, ">= 1.7", "Zoë accepts it (#123)", "2999-03-31"},
				[]any{d.Scenario, d.Checks, d.Releases.String(), d.String(), d.Expires.Format(time.DateOnly)})
		})
	}
}

func TestEmptyDefects(t *testing.T) {
	for _, text := range []string{"", "# none yet\n", "---\n", "format: 1\n", "defects:\n", "defects: []\n"} {
		defects, err := ParseDefects([]byte(text), nil)
		must.NoError(t, err, must.Sprint(text))
		must.SliceEmpty(t, defects)
	}
}

func TestDefectErrorsNameTheirLine(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"format: 1", "format: 2", `line 1: the format is "2"`},
		{"defects:", "defect:", `line 2: unknown key "defect"`},
		{"- scenario", "  scenario", "line 3: defects must be a list"},
		{"Drain/a", "Drain/A", `line 3: scenario: there is none named "Drain/A"`},
		{"Drain/a\n    check: x", "'*'", "line 3: an entry for every scenario must name a check"},
		{"Zoë accepts it", "", "line 3: the entry has no reason"},
		{"check: x", "chekc: x", `line 4: unknown key "chekc"`},
		{"check: x", "check: []", "line 4: check: the list must hold"},
		{"check: x", "check:", "line 4: check: it is empty"},
		{"check: x", "check: #x", "line 4: check: it is empty"},
		{"check: x", "check: ~", "line 4: check: it is empty"},
		{"check: x", "check: ''", "line 4: check: it must be text"},
		{"check: x", "check: [x, ~]", "line 4: check: it is empty"},
		{"check: x", "kind:", "line 4: kind: it is empty"},
		{"check: x", "check: settles\n    kind: too-few", `line 3: kind: "too-few" is none of node-not-ready`},
		{"check: x", "cause: gremlins", `line 4: cause: "gremlins" is none of`},
		{"check: x", "job: '['", "line 4: job: syntax error"},
		{"check: x", "check: [no-panic, x]\n    function: f", "function narrows only no-panic"},
		{"check: x", "check: own", "line 3: check: own goes with a cause"},
		{"check: x", "function: f", "line 3: function goes with"},
		{"check: x", "shows_in: Drain/a", "line 3: shows_in goes with"},
		{"check: x", "kind: a\n    says: b", "line 3: says does not go with"},
		{"check: x", "signs: [stopped]", "line 3: an entry with signs must have says"},
		{"check: x", "signs: [stoped]", `line 4: signs: "stoped" is none of`},
		{`">= 1.7"`, "!= 1.7.9", "line 5: releases: YAML takes the !"},
		{`">= 1.7"`, "!=1.7.9", "line 5: releases: YAML takes"},
		{`">= 1.7"`, "! 1.7.9", "line 5: releases: YAML takes"},
		{`">= 1.7"`, "", "line 5: releases: it is empty"},
		{"2999-03-31", "", "line 8: expires: it is empty"},
		{"check: x", "check: [{a: b}]", "line 4: check: the list must hold"},
		{"check: x", "intermittent: often", "line 4: intermittent:"},
		{"check: x", "check: x\n    check: y", "line 5: check is given twice"},
		{`">= 1.7"`, "1.7 and later", "line 5: releases:"},
		{`">= 1.7"`, ">= 1.7", "line 5:"},
		{"Zoë accepts it", "' '", "line 6: reason: it must be text"},
		{"2999-03-31", "03/04/2999", "line 8: expires:"},
		{"31\n", "31\n---\n---\ndefects: []\n", "the file must hold one YAML document"},
		{"31\n", "31\n---\na: b: c\n", "line 10:"},
	} {
		_, err := ParseDefects([]byte(strings.Replace(sample, c.old, c.new, 1)), []string{scenario})
		must.ErrorContains(t, err, c.want)
		must.StrNotContains(t, err.Error(), "\n")
	}
}

func TestDefectCountsThroughItsLastDay(t *testing.T) {
	must.False(t, Defect{}.Expired())
	must.False(t, Defect{Expires: time.Now().Add(-23 * time.Hour)}.Expired())
	must.True(t, Defect{Expires: time.Now().Add(-25 * time.Hour)}.Expired())
}

func TestDefectWithNoFixStaysKnown(t *testing.T) {
	ours, err := LoadDefects("", nil)
	must.NoError(t, err)
	for _, v := range []release.Version{"1.11.3+ent", "1.11.4-dev", "1.12.0-beta.1", "2.0.0"} {
		must.Len(t, 1, ours.On(v).Naming("Drain/disconnected_node_migrate_flag"), must.Sprint(v))
	}
	must.Len(t, 1, entry(t, "releases: '>= 1.12'").On("1.12.0-dev"))
}

func TestLoadDefectsAddsTheUsersToOurs(t *testing.T) {
	path := filepath.Join(folder(t, map[string]string{"known.yaml": sample}), "known.yaml")
	defects, err := LoadDefects(path, []string{scenario})
	must.NoError(t, err)
	must.True(t, defects[0].FromUser)
	must.False(t, defects[1].FromUser)

	_, err = LoadDefects(path, []string{"Drain/b"})
	must.ErrorContains(t, err, path+": line 3")
	_, err = LoadDefects(path+".missing", nil)
	must.ErrorContains(t, err, "no such file")
}
