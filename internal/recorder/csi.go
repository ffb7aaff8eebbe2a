package recorder

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
)

// csiVolumes records the changes to CSI volumes and their claims.
func (a audit) csiVolumes(ctx context.Context) error {
	if !a.scope.CSI {
		return nil
	}
	var listed []history.CSIKey
	if _, err := a.list(ctx, "", "/v1/volumes?type=csi", &listed); err != nil {
		return fmt.Errorf("listing CSI volumes: %w", err)
	}
	var records []history.Record
	for _, key := range listed {
		var read struct {
			history.CSIVolume
			ReadAllocs, WriteAllocs map[string]*struct{}
		}
		_, err := a.server.Raw().Query("/v1/volume/csi/"+url.PathEscape(key.ID), &read, (&api.QueryOptions{Namespace: key.Namespace}).WithContext(ctx))
		if HasStatus(err, http.StatusNotFound) {
			continue // the next audit finds it gone
		} else if err != nil {
			return fmt.Errorf("reading the CSI volume %s: %w", key.ID, err)
		}
		v := &read.CSIVolume
		v.ExternalID, v.Readers, v.Writers = cmp.Or(v.ExternalID, v.ID), slices.Sorted(maps.Keys(read.ReadAllocs)), slices.Sorted(maps.Keys(read.WriteAllocs))
		if !reflect.DeepEqual(v, history.Ask(a.journal, func(l *history.Log) *history.CSIVolume { return l.CSIVolumes.Get(key).At(history.Forever) })) {
			records = append(records, history.Record{CSIVolume: v})
		}
	}
	a.journal.View(func(l *history.Log) {
		for _, series := range l.CSIVolumes.All {
			if v := series.At(history.Forever); v != nil && series.Changed(history.Forever) < a.began && !slices.Contains(listed, v.CSIKey) {
				records = append(records, history.Record{Gone: &history.Gone{Kind: history.KindCSIVolume, ID: v.ID, Namespace: v.Namespace}})
			}
		}
	})
	a.addUnlessReplaced(records)
	return nil
}
