package repro

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// options reads the words after the host. The peers are still words, with their variables.
func (a Do) options() (fault.Options, bool) {
	var words []string
	for _, word := range a.Args {
		words = append(words, string(word))
	}
	o, ok := a.Verb.Read(words)
	o.Release = Word(o.Release).text()
	return o, ok
}

func (a Do) check(c *checker) error {
	o, _ := a.options()
	if o.Release != "" && !release.IsVersion(o.Release) && !strings.Contains(o.Release, "/") {
		return fmt.Errorf("%.40q is neither a version, such as %s, nor a path, such as ./nomad", o.Release, release.Default)
	}
	err := c.anyHost(a.Host)
	for _, peer := range o.Peers {
		if err = cmp.Or(err, c.anyHost(Word(peer))); err == nil && Word(peer).text() == a.Host.text() {
			return fmt.Errorf("%s cannot be cut off from itself", peer)
		}
	}
	return err
}

func (a Do) run(p *interpreter) error {
	agent, err := p.agent(a.Host)
	if err != nil {
		return err
	}
	o, _ := a.options()
	for i, word := range o.Peers {
		peer, err := p.agent(Word(word))
		if err != nil {
			return err
		}
		o.Peers[i] = peer.Name
	}
	if o.Binary = p.Nomad; o.Release != "" {
		if o.Binary, err = p.Resolve(o.Release); err != nil {
			return err
		}
	}
	return p.Fault(a.Verb, agent, o).Act()
}
