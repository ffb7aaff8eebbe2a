//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

const allocsPerClient = 5

// Five tasks fill a client, so each gets its share, and no replacement finds room.
const scaleJob = `
-- fleet.hcl --
job "fleet" {
  datacenters = ["dc1"]
  group "app" {
    count = %d
    disconnect {
      lost_after = "30m"
      replace    = false
    }
    update { min_healthy_time = "100ms" }
    task "idle" {
      driver = "raw_exec"
      config {
        command = "/bin/busybox"
        args    = ["sleep", "3600"]
      }
      resources { memory = 390 }
      logs { disabled = true }
    }
  }
}
`

// scaleFile returns a repro file that partitions and heals a third of its clients.
func scaleFile(clients int) string {
	allocs := clients * allocsPerClient
	onThird := func(verb string) (lines string) {
		for i := range clients / 3 {
			lines += fmt.Sprintf("%s c%d\n", verb, i+1)
		}
		return lines
	}
	allRun := fmt.Sprintf("await allocs fleet %d running\n", allocs)
	return "cluster clients=" + strings.Join(slices.Repeat([]string{"dc1"}, clients), ",") + "\nnomad job run -detach fleet.hcl\n" + allRun + "settle\n" +
		onThird("partition") + fmt.Sprintf("await allocs fleet %d unknown\nsettle\n", allocs/3) + onThird("heal") + allRun + fmt.Sprintf(scaleJob, allocs)
}

func benchScale(s *session) error {
	for _, clients := range []int{3, 30} {
		path := filepath.Join(s.dir, fmt.Sprint(clients, "_clients.txtar"))
		if err := os.WriteFile(path, []byte(scaleFile(clients)), 0o644); err != nil {
			return err
		}
		m, err := s.runGreen("repro", path)
		if err != nil {
			return err
		}
		log, err := m.firstHistory()
		if err != nil {
			return err
		}
		// The verdict pass is right only if each allocation had one process, which ran until the end.
		lasted := len(slices.DeleteFunc(slices.Clone(log.Processes), func(p *history.Life) bool { return p.GoneBy != history.Forever }))
		want := clients * allocsPerClient
		s.check(lasted == want && len(log.Processes) == want && len(log.Allocs.All) == want && len(m.Results[0].Unchecked) == 0,
			"%d clients, a third cut off and healed: pass in %s, with %d allocations, %d processes that lasted, and %d checks not made",
			clients, history.Seconds(m.wall), len(log.Allocs.All), lasted, len(m.Results[0].Unchecked))
		s.check(m.harnessMB < 200, "the harness took %d MB (target under 200) and %s of CPU, and the machine %d MB", m.harnessMB, history.Seconds(m.ownCPU), m.machineMB)
	}
	return nil
}
