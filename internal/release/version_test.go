package release

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/wording"
)

func TestRange(t *testing.T) {
	for text, c := range map[string]struct{ in, out []Version }{
		">= 1.7":                       {[]Version{"1.7.0-beta.1", "1.10.0", "1.12.0-dev", "1.9.7+ent", "2.0.0"}, []Version{"1.6.3"}},
		"<1.11":                        {[]Version{"1.9.7"}, []Version{"1.11.0-rc.1"}},
		">= 1.6.3, < 1.8 || >= 1.11.2": {[]Version{"1.6.3", "1.7.7", "1.11.2"}, []Version{"1.6.2", "1.8.0", "1.11.1"}},
		"1.12.0-rc.1":                  {[]Version{"1.12.0-rc.1"}, []Version{"1.12.1"}},
	} {
		r, err := ParseRange(text)
		must.NoError(t, err)
		for _, v := range c.in {
			must.True(t, r.Contains(v), must.Sprint(v, " in ", text))
		}
		for _, v := range c.out {
			must.False(t, r.Contains(v), must.Sprint(v, " in ", text))
		}
	}
	must.True(t, Range{}.Contains("1.1.5"))
	for _, text := range []string{"", "latest", ">= 1.7 ||", ">= 1.7 < 1.9", "1.7-1.9", "1.7.x"} {
		_, err := ParseRange(text)
		must.ErrorContains(t, err, "not a range", must.Sprint(text))
	}
}

func TestPrevious(t *testing.T) {
	for v, want := range map[Version]Version{"1.11.3": "1.9.7", "1.12.0-dev": "1.11.3", "1.6.0": "1.5.6", "1.5.6": "1.4.9", "1.3.14": ""} {
		got, ok := v.Previous()
		must.Eq(t, want, got)
		must.Eq(t, want != "", ok)
	}
}

func TestListsAsPeopleTypeThem(t *testing.T) {
	versions := wording.SplitList(" v1.11.3, 1.3.0-beta.1,,1.9.7+ent ,")
	must.Eq(t, []string{"v1.11.3", "1.3.0-beta.1", "1.9.7+ent"}, versions)
	for _, name := range versions {
		must.True(t, IsVersion(name))
	}
	for _, name := range []string{"nomad", "./1.11.3", "1.11.3/nomad", "nomad-1.11.3"} {
		must.False(t, IsVersion(name))
	}
}
