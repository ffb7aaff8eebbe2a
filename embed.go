// Package nomade2e holds the files of testdata/ that the command needs without a checkout.
package nomade2e

import "embed"

// Jobs holds the jobspecs, under testdata/jobs.
//
//go:embed testdata/jobs
var Jobs embed.FS

// Repros holds the repro files, under testdata/repros.
//
//go:embed testdata/repros
var Repros embed.FS

// Seconds is testdata/seconds.json.
//
//go:embed testdata/seconds.json
var Seconds []byte

// KnownDefects is testdata/known-defects.yaml.
//
//go:embed testdata/known-defects.yaml
var KnownDefects []byte
