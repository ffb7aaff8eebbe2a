package rehearse

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/fault"
	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/jobspec"
	"github.com/nomade2e/nomad-e2e/internal/release"
	"github.com/nomade2e/nomad-e2e/internal/runner"
	"github.com/nomade2e/nomad-e2e/internal/standin"
	"github.com/nomade2e/nomad-e2e/internal/wording"
)

// fakeVaultConfig makes a server accept jobs with vault blocks. Nothing listens at its loopback address.
const fakeVaultConfig = `vault {
  enabled = true
  address = "http://127.0.0.1:1"
  token   = "none"
}`

// identitiesConfig takes its place, and has a server give jobs the identities for Consul and Vault that it would on a cluster that uses those.
const identitiesConfig = `
vault {
  enabled = true
  address = "http://127.0.0.1:1"
  token   = "none"
  default_identity {
    aud = ["vault.io"]
    ttl = "1h"
  }
}
consul {
  service_identity {
    aud = ["consul.io"]
    ttl = "1h"
  }
  task_identity {
    aud = ["consul.io"]
    ttl = "1h"
  }
}`

// survey submits the jobs as written to a server with no clients, where nothing can run, to learn what
// each release makes of them. It also finds a bad job before any larger cluster has started.
func (r *rehearsal) survey() (err error) {
	config := wording.Either(r.first.Version.Has(release.DefaultIdentities), identitiesConfig, fakeVaultConfig)
	needs := runner.Needs{LateClients: 1, OldServers: r.upgrades(), Config: map[string]string{"s1": config}}
	t, err := r.session.Lend(runner.Case{Name: family + "survey", Needs: needs})
	defer func() { err = cmp.Or(t.End(false), err) }()
	if err != nil {
		return err
	}
	server := t.Cluster.Servers[0]

	before := make([]*submission, len(r.jobs))
	for i, j := range r.jobs {
		if before[i], err = r.submit(server.API, j.before); err != nil {
			return fmt.Errorf("%s: Nomad %s refuses the job: %w", j.file, r.first.Version, err)
		}
	}
	if !r.upgrades() {
		for i, j := range r.jobs {
			r.tell(j, r.last.Version, before[i], nil)
		}
		return nil
	}

	if err := fault.Upgrade.Apply(t.Context(), server, fault.Options{Binary: t.Nomad}); err != nil {
		return err
	}
	for i, j := range r.jobs {
		stored, err := readBack(server.API, before[i].kept)
		if err != nil {
			return fmt.Errorf("reading %s after the upgrade: %w", j.id(), err)
		}
		var after *submission
		if j.refusal == nil {
			after, j.refusal = r.submit(server.API, j.after)
		}
		if j.refusal != nil {
			r.notice(j, Notice{Kind: Refused, Text: fmt.Sprintf("Nomad %s refuses this file, which %s takes: %v. The job cannot be changed after the upgrade until the file is mended.",
				r.last.Version, r.first.Version, j.refusal)})
			after = &submission{}
		}
		// What the upgrade itself takes from the stored job counts even if the file is never submitted again.
		gone := jobspec.Lost(before[i].kept, stored)
		r.tell(j, r.last.Version, after, func(field jobspec.Field) string {
			switch {
			case has(before[i].lost, field):
				return fmt.Sprintf("So does %s.", r.first.Version)
			case has(gone, field):
				return "It is gone from the stored job as soon as the servers are upgraded."
			case inDisconnectBlock(stored, field):
				return "The stored job keeps the setting across the upgrade, until the file is submitted again."
			case successors[field.Name] != nil:
				return "That holds as soon as the servers are upgraded, although the stored job still shows the field."
			}
			return "After the upgrade the stored job still shows it, until the file is submitted again."
		})
		if j.refusal == nil && before[i].objection == nil && after.objection == nil {
			r.tellAdditions(j, before[i].kept, after.kept)
		}
		for _, field := range gone {
			if !has(after.lost, field) && has(jobspec.Lost(j.before, stored), field) {
				r.notice(j, Notice{Kind: Dropped, Field: field.String(), matters: field.Name, Text: fmt.Sprintf("The upgrade to %s takes %s from the stored job.", r.last.Version, field)})
			}
		}
	}
	return nil
}

func has(fields []jobspec.Field, field jobspec.Field) bool {
	return slices.ContainsFunc(fields, func(f jobspec.Field) bool { return f.String() == field.String() })
}

// submission is what a server made of a job.
type submission struct {
	kept     *api.Job
	lost     []jobspec.Field
	warnings []string
	// objection is why the job was taken only without what needs Consul, Vault or Nomad Enterprise.
	objection error
}

// submit returns an error if the server refuses the job, unless that is only for what a local cluster lacks.
func (r *rehearsal) submit(server *api.Client, written *api.Job) (*submission, error) {
	sent, err := jobspec.Clone(written)
	if err != nil {
		return nil, err
	}
	sent.Region = nil
	s := new(submission)
	warnings, err := register(server, sent)
	if err != nil {
		complaints := r.complaints(err.Error())
		s.objection = errors.New(strings.Join(complaints, "; "))
		if slices.ContainsFunc(complaints, func(text string) bool { return !missingIntegration.MatchString(text) }) {
			return nil, s.objection
		}
		// A server stops at the first validation stage that fails, so submit again to find the job's own mistakes.
		standin.DropServices(sent)
		if warnings, err = register(server, sent); err != nil {
			return nil, errors.New(strings.Join(r.complaints(err.Error()), "; "))
		}
	}
	if s.kept, err = readBack(server, sent); err != nil {
		return nil, err
	}
	s.lost, s.warnings = jobspec.Lost(sent, s.kept), r.complaints(warnings)
	return s, nil
}

// missingIntegration matches the errors that a cluster with Consul, Vault and a licence would not return.
var missingIntegration = regexp.MustCompile(`(?i)Nomad Enterprise|unlicensed|Vault (\S+ )?not enabled|Vault token|Vault block with an empty list of policies|consul token|connection refused`)

var apiErrorWrapper = regexp.MustCompile(`(?s)^Unexpected response code: \d+ \((.*)\)$`)
var bullets = regexp.MustCompile(`\d+ (errors?|warnings?)( occurred)?(\(s\))?:|(?m)^\s*\* `)

// complaints splits a server's list of errors or warnings.
func (r *rehearsal) complaints(text string) (list []string) {
	text = apiErrorWrapper.ReplaceAllString(strings.TrimSpace(r.Variables.Conceal(text)), "$1")
	heading := ""
	for _, item := range bullets.Split(text, -1) {
		if item = wording.OneLine(item); strings.HasSuffix(item, ":") {
			heading += item + " "
		} else if item != "" {
			list, heading = append(list, heading+item), ""
		}
	}
	return list
}

// register submits a job, after making its namespace and its node pool.
func register(server *api.Client, spec *api.Job) (warnings string, err error) {
	namespace := namespaceOf(spec)
	if namespace != api.DefaultNamespace {
		if _, err := server.Namespaces().Register(&api.Namespace{Name: namespace}, nil); err != nil {
			return "", err
		}
	}
	if name := history.Value(spec.NodePool); name != "" && name != api.NodePoolDefault && name != api.NodePoolAll {
		if _, err := server.NodePools().Register(&api.NodePool{Name: name}, nil); err != nil {
			return "", fmt.Errorf("making the node pool %s, for which it takes %s: %w", name, release.NodePools, err)
		}
	}
	reply, _, err := server.Jobs().Register(spec, &api.WriteOptions{Namespace: namespace})
	return history.Value(reply).Warnings, err
}

func readBack(server *api.Client, spec *api.Job) (*api.Job, error) {
	kept, _, err := server.Jobs().Info(*spec.ID, &api.QueryOptions{Namespace: namespaceOf(spec)})
	return kept, err
}
