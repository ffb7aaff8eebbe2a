package invariant

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

func TestWorkloadsRaiseNoAlarm(t *testing.T) {
	for _, w := range workloads {
		t.Run(w.name, func(t *testing.T) {
			must.Eq(t, Findings{}, Judge(w.generate(10_000, func(history.Record) {})))
		})
	}
	must.Eq(t, Findings{}, Judge(largeGroup(100, func(history.Record) {})))
}

func BenchmarkJudge(b *testing.B) {
	for _, w := range workloads {
		for _, events := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/events=%d", w.name, events), func(b *testing.B) {
				readAndJudge(b, store(b, func(emit func(history.Record)) { w.generate(events, emit) }))
			})
		}
	}
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("large_group/count=", count), func(b *testing.B) {
			readAndJudge(b, store(b, func(emit func(history.Record)) { largeGroup(count, emit) }))
		})
	}
}

func readAndJudge(b *testing.B, path string) {
	var log *history.Log
	read := func(b *testing.B) {
		var err error
		log = nil // so that two are never in memory at once
		log, err = history.ReadFile(path)
		must.NoError(b, err)
	}
	b.Run("read", func(b *testing.B) { measure(b, func() { read(b) }) })
	b.Run("judge", func(b *testing.B) {
		if log == nil {
			read(b)
		}
		measure(b, func() { must.Eq(b, Findings{}, Judge(log)) })
	})
}

func store(b *testing.B, generate func(emit func(history.Record))) (path string) {
	file, err := os.Create(filepath.Join(b.TempDir(), history.FileName))
	must.NoError(b, err)
	buffer := bufio.NewWriter(file)
	encoder := json.NewEncoder(buffer)
	must.NoError(b, encoder.Encode(emptyStory().Header))
	generate(func(r history.Record) { must.NoError(b, encoder.Encode(r)) })
	must.NoError(b, buffer.Flush())
	must.NoError(b, file.Close())
	return file.Name()
}

// measure reports CPU time too, which other work on the machine disturbs less.
func measure(b *testing.B, work func()) {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		must.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	runtime.GC()
	before := cpu()
	for b.Loop() {
		work()
	}
	b.ReportMetric((cpu()-before).Seconds()/float64(b.N), "cpu-s/op")
}
