package coverage

import (
	"cmp"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"os"
)

// What is stored besides the profile. docs/coverage.md describes both files.
const (
	// ReachName is in a scenario's folder.
	ReachName = "reached.json.gz"
	// functionsName is in a binary's folder.
	functionsName = "cover-functions.json.gz"
)

// reach is what one run of a scenario reached. It takes a few kB, where a profile of Nomad takes several MB.
type reach struct {
	Layout string `json:"layout"`
	// Blocks has a bit for each block of the profile.
	Blocks []byte `json:"blocks"`
	// LostAgents is how many agent processes ended without writing their counters.
	LostAgents int `json:"lost_agents,omitempty"`
}

func reachOf(p *profile) reach {
	r := reach{Layout: p.layout(), Blocks: make([]byte, (len(p.blocks)+7)/8)}
	for i, b := range p.blocks {
		if b.Count > 0 {
			r.Blocks[i/8] |= 1 << (i % 8)
		}
	}
	return r
}

func (r reach) has(block int) bool {
	return block/8 < len(r.Blocks) && r.Blocks[block/8]&(1<<(block%8)) != 0
}

// function is a declared function or method. Line is that of its first block.
type function struct {
	Name string `json:"name"`
	Line int    `json:"line"`
}

// functions has each file's functions in order, by the file's name in the profile. It is stored because a profile
// has no names, and the results must be readable without Nomad's source.
type functions map[string][]function

func store(path string, value any) error {
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	zipped := gzip.NewWriter(out)
	return cmp.Or(json.NewEncoder(zipped).Encode(value), zipped.Close(), out.Close())
}

func restore(path string, value any) error {
	in, err := os.Open(path)
	if err != nil {
		return err
	}
	defer in.Close()
	unzipped, err := gzip.NewReader(in)
	if err == nil {
		err = json.NewDecoder(unzipped).Decode(value)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged (%w): copy it again, or repeat the run", path, err)
	}
	return nil
}
