package recorder

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/redact"
	"github.com/nomade2e/nomad-e2e/internal/release"
)

// variables records the changes to Nomad variables, which send no event. Those of a shared cluster are not ours to read.
func (a audit) variables(ctx context.Context) error {
	if a.scope.Shared() || !history.Ask(a.journal, func(l *history.Log) bool { return release.Version(l.Nomad).Has(release.Variables) }) {
		return nil
	}
	var listed []history.Variable
	// Before an upgrade, the servers may run a release that has none.
	if _, err := a.list(ctx, "", "/v1/vars", &listed); HasStatus(err, http.StatusNotFound) {
		return nil
	} else if err != nil {
		return fmt.Errorf("listing variables: %w", err)
	}
	exists := map[history.VariableKey]bool{}
	for _, v := range listed {
		exists[v.VariableKey] = true
		last := history.Ask(a.journal, func(l *history.Log) *history.Variable { return l.Variables.Get(v.VariableKey).At(history.Forever) })
		if last != nil && last.ModifyIndex == v.ModifyIndex {
			continue
		}
		var read api.Variable
		_, err := a.server.Raw().Query("/v1/var/"+v.Path, &read, (&api.QueryOptions{Namespace: v.Namespace}).WithContext(ctx))
		switch _, answered := errorAnswer(err); {
		case err == nil:
			v.Digest, v.ModifyIndex = itemsDigest(read.Items), read.ModifyIndex
		case answered:
			// It has just been deleted, or a new leader has yet to load its key. The next audit reads it again.
			v.Digest, v.ModifyIndex = history.Unreadable, 0
		default:
			return fmt.Errorf("reading the variable %s: %w", v.Path, err)
		}
		if a.setItems(v.VariableKey, read.Items); last == nil || *last != v {
			a.addUnlessReplaced([]history.Record{{Variable: &v}})
		}
	}
	var deleted []history.Record
	a.journal.View(func(l *history.Log) {
		for _, series := range l.Variables.All {
			if v := series.At(history.Forever); v != nil && v.Digest != "" && series.Changed(history.Forever) < a.began && !exists[v.VariableKey] {
				deleted = append(deleted, history.Record{Variable: &history.Variable{VariableKey: v.VariableKey}})
			}
		}
	})
	for _, r := range deleted {
		a.setItems(r.Variable.VariableKey, nil)
	}
	a.addUnlessReplaced(deleted)
	return nil
}

func itemsDigest(items map[string]string) string {
	text, _ := json.Marshal(items) // strings always encode, and the keys are sorted
	return redact.Hash(string(text))
}

func (m *merger) setItems(key history.VariableKey, items map[string]string) {
	m.items.Store(key, items)
}

// itemsOf returns nil for a variable that does not exist.
func (m *merger) itemsOf(key history.VariableKey) map[string]string {
	stored, _ := m.items.Load(key)
	items, _ := stored.(map[string]string)
	return items
}
