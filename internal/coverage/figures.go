package coverage

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/cover"
)

// Selection chooses the files that figures are given for.
type Selection struct {
	// Paths are files, packages, and trees such as scheduler/..., from the root of Nomad's repository. None means all.
	Paths []string
	// Without, unless it is nil, leaves out the files whose paths it matches.
	Without *regexp.Regexp
}

// group is the files that one of a selection's paths stands for.
type group struct {
	name   string
	isTree bool
	files  []file
}

func (c *Coverage) groups(s Selection) ([]group, error) {
	if len(s.Paths) == 0 {
		s.Paths = []string{"..."}
	}
	var groups []group
	for _, given := range s.Paths {
		name := path.Clean(nomadModule.ReplaceAllString(given, ""))
		g := group{name: name, isTree: path.Base(name) == "..."}
		for _, f := range c.profile.files {
			at := f.path()
			if at == name || path.Dir(at) == name || g.isTree && strings.HasPrefix(at, strings.TrimSuffix(name, "...")) {
				g.files = append(g.files, f)
			}
		}
		if len(g.files) == 0 {
			return nil, fmt.Errorf("the build counts no statement in %q: name a file, a package or a tree such as scheduler/..., that -coverpkg included", given)
		}
		if g.files = slices.DeleteFunc(g.files, func(f file) bool { return s.Without != nil && s.Without.MatchString(f.path()) }); len(g.files) == 0 {
			return nil, fmt.Errorf("--without leaves out every file of %s", name)
		}
		groups = append(groups, g)
	}
	return groups, nil
}

// figure counts statements.
type figure struct{ reached, all int }

func (f figure) plus(blocks []cover.ProfileBlock) figure {
	for _, b := range blocks {
		if f.all += b.NumStmt; b.Count > 0 {
			f.reached += b.NumStmt
		}
	}
	return f
}

func (f figure) row(name string) string {
	return fmt.Sprintf("%6.1f%% %8d %10d  %s\n", 100*float64(f.reached)/float64(max(f.all, 1)), f.reached, f.all, name)
}

// Figures returns a table with a figure for each of the selection's paths, after those of a tree's packages or a package's files.
func (c *Coverage) Figures(s Selection) (string, error) {
	groups, err := c.groups(s)
	if err != nil {
		return "", err
	}
	var tables []string
	for _, g := range groups {
		var total figure
		parts := map[string]figure{}
		for _, f := range g.files {
			part := f.path()
			if g.isTree {
				part = path.Dir(part)
			}
			total, parts[part] = total.plus(f.blocks), parts[part].plus(f.blocks)
		}
		table := ""
		for _, part := range slices.Sorted(maps.Keys(parts)) {
			table += parts[part].row(part)
		}
		if g.name == "..." {
			table += total.row("total")
		} else if _, isFile := parts[g.name]; !isFile {
			table += total.row("total of " + g.name)
		}
		tables = append(tables, table)
	}
	return "         Reached Statements\n" + strings.Join(tables, "\n"), nil
}
