package history

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/nomade2e/nomad-e2e/internal/userfile"
)

// FileName is the name of the history in a scenario's folder.
const FileName = "history.jsonl"

// ReadFile reads the history at path.
func ReadFile(path string) (*Log, error) {
	file, err := userfile.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	log, err := Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return log, nil
}

// Read reads a history. One that a crash cut short is read up to the cut, and
// has no Finished mark.
func Read(r io.Reader) (*Log, error) {
	decoder := json.NewDecoder(bufio.NewReaderSize(r, 1<<16))
	var header Header
	if err := decoder.Decode(&header); err != nil {
		return nil, fmt.Errorf("not a history: %w", err)
	}
	if header.Format != Format {
		return nil, fmt.Errorf("the history has format %d, and this nomad-e2e reads format %d", header.Format, Format)
	}
	log := NewLog(header)
	for line := 2; ; line++ {
		var record Record
		err := decoder.Decode(&record)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return log, nil
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		log.Add(record)
	}
}

// Incomplete returns an error if the history has a gap or was cut short.
func (l *Log) Incomplete() error {
	if l.Gap != nil {
		return l.Gap
	}
	if len(l.MarksOf(Finished)) == 0 {
		return errors.New("the history was cut short")
	}
	return nil
}

// Lacking returns an error if lines were removed from a finished history.
func (l *Log) Lacking() error {
	for _, mark := range l.MarksOf(Finished) {
		if missing := mark.Value.Records + 1 - l.Records; missing > 0 {
			return fmt.Errorf("the history lacks %d of its %d records", missing, mark.Value.Records+1)
		}
	}
	return nil
}
