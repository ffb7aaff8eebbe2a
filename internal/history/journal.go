package history

import (
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// Journal is a history being written. It streams each record to its file, and
// keeps a Log that others can watch.
type Journal struct {
	started time.Time

	mu       sync.RWMutex
	log      *Log
	file     *json.Encoder
	filter   Filter
	written  int
	err      error
	changed  chan struct{}
	finished bool
	// commandsUnderWay counts those that have been sent and not answered.
	commandsUnderWay atomic.Int64
}

// Filter returns what is written to the file in place of a record, which it must not change.
// It is called in order, once the record is in the log.
type Filter func(*Log, Record) []Record

// NewJournal starts a history. Each line reaches w in one Write. With no filter, records are written as they are.
func NewJournal(w io.Writer, header Header, filter Filter) *Journal {
	if filter == nil {
		filter = func(_ *Log, r Record) []Record { return []Record{r} }
	}
	header.Format, header.Started = Format, time.Now()
	j := &Journal{started: header.Started, log: NewLog(header), file: json.NewEncoder(w), filter: filter, changed: make(chan struct{})}
	j.file.SetEscapeHTML(false)
	j.err = j.file.Encode(header)
	return j
}

// Now returns the current time on the history's clock.
func (j *Journal) Now() Time { return time.Since(j.started) }

// Add writes records that happened together. Those with no time get the current time, which it returns.
func (j *Journal) Add(records ...Record) Time {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.add(records)
}

func (j *Journal) add(records []Record) Time {
	now := j.Now()
	if j.finished || len(records) == 0 {
		return now
	}
	for _, record := range records {
		if record.At == 0 {
			record.At = now
		}
		if job := record.Job; job != nil && j.log.Spec(job.JobKey, job.JobVersion) != nil {
			brief := *job
			brief.Spec = nil
			record.Job = &brief
		}
		j.log.Add(record)
		for _, stored := range j.filter(j.log, record) {
			if j.written++; j.err == nil {
				j.err = j.file.Encode(stored)
			}
		}
	}
	close(j.changed)
	j.changed = make(chan struct{})
	return now
}

// BeginCommand notes that a command is being sent. The caller must call answered, which records it.
func (j *Journal) BeginCommand(c *Command) (answered func()) {
	c.Sent = j.Now()
	j.commandsUnderWay.Add(1)
	return func() {
		j.Add(Record{Command: c})
		j.commandsUnderWay.Add(-1)
	}
}

// AwaitsAnswer reports whether a command has been sent that is not in the log yet.
func (j *Journal) AwaitsAnswer() bool { return j.commandsUnderWay.Load() > 0 }

// Mark writes a note of the harness's own.
func (j *Journal) Mark(kind MarkKind, format string, args ...any) {
	j.Add(Record{Mark: &Mark{Kind: kind, Text: fmt.Sprintf(format, args...)}})
}

// MarkIf writes a mark if ok returns true. No record can be added between the call and the mark.
func (j *Journal) MarkIf(kind MarkKind, ok func(*Log) bool) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !ok(j.log) {
		return false
	}
	j.add([]Record{{Mark: &Mark{Kind: kind}}})
	return true
}

// View calls look with the log so far, and returns a channel that is closed at the next record.
func (j *Journal) View(look func(*Log)) <-chan struct{} {
	j.mu.RLock()
	defer j.mu.RUnlock()
	look(j.log)
	return j.changed
}

// Finish closes the history, and returns any error in writing it.
func (j *Journal) Finish() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.add([]Record{{Mark: &Mark{Kind: Finished, Records: j.written}}})
	j.finished = true
	if j.err != nil {
		return fmt.Errorf("writing the history: %w", j.err)
	}
	return nil
}

// Ask returns the result of a query on the log so far.
func Ask[T any](j *Journal, question func(*Log) T) (answer T) {
	j.View(func(l *Log) { answer = question(l) })
	return answer
}
