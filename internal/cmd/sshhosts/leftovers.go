package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

//go:embed survey.sh
var surveyScript string

// An SSH session's processes end just after its client does.
const lingerLimit = 3 * time.Second

// survey lists what is on the host, a line for each thing.
func (h *sshHost) survey(ctx context.Context) ([]string, error) {
	output, err := h.Run(ctx, `eval "$SURVEY"`, "SURVEY="+surveyScript)
	return strings.Split(strings.TrimSpace(output), "\n"), err
}

func (h *sshHost) leftovers(ctx context.Context) ([]string, error) {
	now, err := h.survey(ctx)
	return slices.DeleteFunc(now, func(thing string) bool { return slices.Contains(h.atBoot, thing) }), err
}

// checkClean names what the hosts have that they did not have at boot.
func (f *fleet) checkClean(ctx context.Context) error {
	deadline := time.Now().Add(lingerLimit)
	var errs error
	for _, h := range f.hosts {
		left, err := h.leftovers(ctx)
		for err == nil && len(left) > 0 && time.Now().Before(deadline) {
			time.Sleep(50 * time.Millisecond)
			left, err = h.leftovers(ctx)
		}
		if err == nil && len(left) > 0 {
			err = fmt.Errorf("left on %s (%s):\n  %s", h.name, h.IP(), strings.Join(left, "\n  "))
		}
		errs = errors.Join(errs, err)
	}
	return errs
}
