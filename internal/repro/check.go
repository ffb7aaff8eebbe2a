package repro

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/cluster"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// checker holds what the lines so far have made known.
type checker struct {
	hosts          []history.Host
	files, folders map[string]bool
	// set has the variables that have a value by now, and picked all that the file ever picks.
	set    map[string]Kind
	picked map[string]bool
	// generated says that an init command has written files of its own.
	generated bool
	// together is the line of the together that is open, and previous the step before this one.
	together int
	previous Action
}

func (c Cluster) hosts() []history.Host {
	return cluster.Spec{Servers: c.Servers, Datacenters: c.Clients}.Hosts()
}

func pickedBy(steps []Step) map[string]bool {
	names := map[string]bool{}
	for _, step := range steps {
		if pick, ok := step.Action.(Pick); ok {
			names[pick.Name] = true
		}
	}
	return names
}

func newChecker(spec Cluster, steps []Step) *checker {
	c := &checker{hosts: spec.hosts(), files: map[string]bool{}, folders: map[string]bool{}, set: map[string]Kind{}, picked: pickedBy(steps)}
	for _, h := range c.hosts {
		if !h.Server {
			c.set[h.Name] = Node
		}
	}
	return c
}

func (c *checker) named(name string) (history.Host, error) {
	var names []string
	for _, h := range c.hosts {
		if h.Name == name {
			return h, nil
		}
		names = append(names, h.Name)
	}
	return history.Host{}, fmt.Errorf("unknown host %.40q: the cluster has %s", name, strings.Join(names, ", "))
}

// agentOf returns the host that a file of the archive configures, if it is such a file.
func agentOf(file string) (host string, ok bool) {
	host, ok = strings.CutPrefix(path.Clean(file), "agent/")
	return strings.TrimSuffix(host, ".hcl"), ok
}

// maxNameLength is what file systems allow for one element of a path.
const maxNameLength = 255

func (c *checker) addFile(written string) error {
	name := path.Clean(written)
	switch {
	case len(name) > maxNameLength:
		return fmt.Errorf("the name is longer than %d bytes", maxNameLength)
	case !filepath.IsLocal(name) || name == ".":
		return fmt.Errorf("the name %q leaves the archive's folder", written)
	case strings.Contains(name, `\`):
		return fmt.Errorf("the name %q holds a backslash: write folders with /", written)
	case c.files[name]:
		return fmt.Errorf("the archive holds %q twice", name)
	case c.folders[name]:
		return fmt.Errorf("%q is both a file and a folder", name)
	}
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		if c.files[folder] {
			return fmt.Errorf("%q is both a file and a folder", folder)
		}
		c.folders[folder] = true
	}
	c.files[name] = true
	host, configures := agentOf(name)
	if !configures {
		return nil
	}
	if path.Ext(name) != ".hcl" {
		return fmt.Errorf("%q: the files in agent/ are named HOST.hcl", name)
	}
	_, err := c.named(host)
	return err
}

func (c *checker) step(s Step) error {
	for _, constraint := range s.When {
		if _, err := release.ParseRange(constraint); err != nil {
			return err
		}
	}
	err := cmp.Or(c.checkTogether(s), s.Action.check(c))
	c.previous = s.Action
	return err
}

var hostName = regexp.MustCompile(`^[sc]\d+$`)

// variable checks a use of $name. With mayBeForeign, an unknown name is taken for a shell's or a template's.
func (c *checker) variable(name string, mayBeForeign bool) error {
	switch {
	case c.set[name] != "":
	case c.picked[name]:
		return fmt.Errorf("$%s is used before it is picked", name)
	case mayBeForeign:
	case hostName.MatchString(name):
		return fmt.Errorf("unknown variable $%s: the cluster has no such client", name)
	default:
		return fmt.Errorf("unknown variable $%.40s: no step picks it", name)
	}
	return nil
}

func (c *checker) words(words ...Word) (err error) {
	for _, word := range words {
		word.rewrite(func(part string, quoted bool) string {
			for _, name := range variablesIn(part) {
				err = cmp.Or(err, c.variable(name, quoted))
			}
			return ""
		})
	}
	return err
}

// host checks a HOST, and reports whether it is a server.
func (c *checker) host(word Word) (server bool, err error) {
	text := word.text()
	if text == "" || variableUse.FindString(text) != text {
		h, err := c.named(text)
		return h.Server, err
	}
	name := variablesIn(text)[0]
	if kind := c.set[name]; kind != "" && kind != Node && !kind.isServer() {
		return false, fmt.Errorf("$%s is not a host: it was picked with %q", name, kind)
	}
	return c.set[name].isServer(), c.variable(name, false)
}

func (c *checker) anyHost(word Word) error {
	_, err := c.host(word)
	return err
}

// readsLastArg matches the commands whose last argument is a file.
var readsLastArg = regexp.MustCompile(`^((job )?(run|plan|validate)|volume (create|register)|(node pool|quota|acl policy) apply) `)

func (c *checker) command(args []Word) error {
	if err := c.words(args...); err != nil {
		return err
	}
	var files []string
	for i, arg := range args {
		flag, value, joined := strings.Cut(arg.text(), "=")
		switch {
		case flag == "init" && i < 3:
			c.generated = true
		case flag != "-var-file" && flag != "--var-file":
		case joined:
			files = append(files, value)
		case i+1 < len(args):
			files = append(files, args[i+1].text())
		}
	}
	if last := args[len(args)-1].text(); readsLastArg.MatchString(joinWords(args...)) && (last == "-" || !strings.HasPrefix(last, "-")) {
		files = append(files, last)
	}
	for _, file := range files {
		if !c.files[path.Clean(file)] && !c.generated && !variableUse.MatchString(file) {
			return fmt.Errorf("unknown file %.80q: the archive has none of that name", file)
		}
	}
	return nil
}

func oneOf(status string, statuses ...string) error {
	if !slices.Contains(statuses, status) {
		return fmt.Errorf("unknown status %.40q: use %s", status, strings.Join(statuses, ", "))
	}
	return nil
}

func (a Nomad) check(c *checker) error { return c.command(a.Args) }

func (a Expect) check(c *checker) error {
	_, err := regexp.Compile(a.Pattern.text())
	return cmp.Or(err, c.words(a.Pattern), a.Command.check(c))
}

func (a On) check(c *checker) error {
	err := c.anyHost(a.Host)
	mentioned := identifier.FindAllString(variableUse.ReplaceAllString(a.Command, " "), -1)
	for _, name := range variablesIn(a.Command) {
		// The shell's own variables are in capitals, or set by the command.
		err = cmp.Or(err, c.variable(name, name == strings.ToUpper(name) || slices.Contains(mentioned, name)))
	}
	return err
}

var identifier = regexp.MustCompile(`\w+`)

func (a AwaitNode) check(c *checker) error {
	server, err := c.host(a.Host)
	if server {
		return fmt.Errorf("%s is a server, and only clients are nodes", a.Host)
	}
	return cmp.Or(err, oneOf(a.Status, api.NodeStatusInit, api.NodeStatusReady, api.NodeStatusDown, api.NodeStatusDisconnected))
}

func (a AwaitAllocs) check(c *checker) error {
	return cmp.Or(c.words(a.Job), oneOf(a.Status, api.AllocClientStatusPending, api.AllocClientStatusRunning,
		api.AllocClientStatusComplete, api.AllocClientStatusFailed, api.AllocClientStatusLost, api.AllocClientStatusUnknown))
}

func (a Pick) check(c *checker) error {
	if !variableName.MatchString(a.Name) {
		return fmt.Errorf("%.40q cannot name a variable: use letters, digits and _, with no $", a.Name)
	}
	if _, err := c.named(a.Name); err == nil {
		return errors.New(a.Name + " cannot name a variable: it is a host")
	}
	if a.Kind == Follower && !c.hosts[1].Server {
		return errors.New("the cluster has one server, and so no follower: write cluster servers=3")
	}
	err := c.words(a.Of)
	c.set[a.Name] = a.Kind
	return err
}

func (Settle) check(*checker) error { return nil }

func (a Sleep) check(*checker) error {
	if a.For < 0 || a.For > MaxSleep {
		return fmt.Errorf("a sleep lasts from 0s to %s", MaxSleep)
	}
	return nil
}
