package recorder

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/history"
	"github.com/nomade2e/nomad-e2e/internal/redact"
)

// Commands returns a transport that records in a history each command that it passes on to next.
func Commands(journal *history.Journal, next http.RoundTripper) http.RoundTripper {
	return commandTransport{journal, next}
}

type commandTransport struct {
	journal *history.Journal
	next    http.RoundTripper
}

// route is a request of Nomad's API. The pattern matches its method and path, and its group is what it is about.
type route struct {
	kind    history.CommandKind
	pattern *regexp.Regexp
}

func write(kind history.CommandKind, path string) route {
	return route{kind, regexp.MustCompile(`^(?:PUT|POST) /v1/` + path + `$`)}
}

// The first route that matches counts, since a job's ID can hold a slash.
var routes = []route{
	write(history.PlanJob, `job/(.+)/plan`),
	write(history.ScaleJob, `job/(.+)/scale`),
	write(history.RevertJob, `job/(.+)/revert`),
	write(history.DispatchJob, `job/(.+)/dispatch`),
	write(history.ForceLaunch, `job/(.+)/periodic/force`),
	write(history.UnknownCommand, `job/(.+)/dispatch/payload`),
	{history.MarkVersion, regexp.MustCompile(`^\w+ /v1/job/(.+)/(?:stable|versions/.+/tag)$`)},
	write("", `job/(.+)/(?:evaluate|action)`),
	write(history.RegisterJob, `(?:jobs|job/(.+))`),
	{history.StopJob, regexp.MustCompile(`^DELETE /v1/job/(.+)$`)},
	write(history.StopAlloc, `allocation/(.+)/stop`),
	write(history.RestartAlloc, `client/allocation/(.+)/restart`),
	write(history.SignalAlloc, `client/allocation/(.+)/signal`),
	write(history.PromoteDeployment, `deployment/promote/(.+)`),
	write(history.FailDeployment, `deployment/fail/(.+)`),
	write(history.PauseDeployment, `deployment/pause/(.+)`),
	write(history.SetHealth, `deployment/allocation-health/(.+)`),
	write(history.DrainNode, `node/(.+)/drain`),
	write(history.SetEligibility, `node/(.+)/eligibility`),
	write(history.PurgeNode, `node/(.+)/purge`),
	write(history.ApplyMeta, `client/metadata()`),
	{history.PutVariable, regexp.MustCompile(`^(?:PUT|POST|DELETE) /v1/var/(.+)$`)},
	write(history.CreateVolume, `volume/host/(?:create|register)()`),
	{history.DeleteVolume, regexp.MustCompile(`^DELETE /v1/volume/host/([^/]+)(?:/delete)?$`)},
	{history.DetachVolume, regexp.MustCompile(`^DELETE /v1/volume/csi/([^/]+)(?:/detach)?$`)},
	write(history.ConfigureScheduler, `operator/scheduler/configuration()`),
	write(history.CollectGarbage, `system/gc()`),
	{history.CollectOnClient, regexp.MustCompile(`^\w+ /v1/client/(?:allocation/.+/)?gc()$`)},
	{history.UnknownCommand, regexp.MustCompile(`^DELETE /v1/evaluations()$`)},
	{history.SaveSnapshot, regexp.MustCompile(`^GET /v1/operator/snapshot()$`)},
}

func routeOf(r *http.Request) (kind history.CommandKind, subject string) {
	if r.Method == http.MethodGet && r.URL.Path != "/v1/operator/snapshot" && !strings.HasSuffix(r.URL.Path, "/gc") {
		return "", "" // the harness's own reads are most of the traffic
	}
	for _, route := range routes {
		if match := route.pattern.FindStringSubmatch(r.Method + " " + r.URL.Path); match != nil {
			return route.kind, match[1]
		}
	}
	return "", ""
}

func (t commandTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	kind, subject := routeOf(r)
	if kind == "" {
		return t.next.RoundTrip(r)
	}
	var body []byte
	if r.Body != nil {
		var err error
		if body, err = readAndClose(r.Body); err != nil {
			return nil, err
		}
		r = r.Clone(r.Context())
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		if len(body) == 0 {
			r.Body = http.NoBody
		}
	}
	c := commandOf(kind, subject, r, body)
	defer t.journal.BeginCommand(c)()

	response, err := t.next.RoundTrip(r)
	if err != nil || response.StatusCode >= http.StatusMultipleChoices {
		return response, err
	}
	if body, err = readAndClose(response.Body); err != nil {
		return nil, err
	}
	response.Body, c.Acknowledged = io.NopCloser(bytes.NewReader(body)), true
	var answer io.Reader = bytes.NewReader(body)
	if response.Header.Get("Content-Encoding") == "gzip" {
		if answer, err = gzip.NewReader(answer); err != nil {
			return response, nil // its receiver will complain
		}
	}
	readAnswer(c, answer)
	return response, nil
}

func readAndClose(body io.ReadCloser) ([]byte, error) {
	defer body.Close()
	return io.ReadAll(body)
}

// request has the fields of every kind of request.
type request struct {
	Job                               *api.Job
	PreserveCounts, PreserveResources bool
	EnforceIndex                      bool
	JobModifyIndex                    uint64
	Count                             *int
	Target                            struct{ Group string }
	JobVersion                        uint64
	Payload                           []byte
	Priority                          int
	Meta                              map[string]*string
	Task, TaskName                    string
	AllTasks, All, Pause              bool
	Groups                            []string
	DrainSpec                         *struct{}
	MarkEligible                      bool
	Eligibility, NodeID, Namespace    string
	Items                             map[string]string
	history.Scheduler
}

func commandOf(kind history.CommandKind, subject string, r *http.Request, body []byte) *history.Command {
	var asked request
	if len(body) > 0 && json.Unmarshal(body, &asked) != nil {
		// Nomad may still understand it, as it does a duration that is written as text.
		return &history.Command{Kind: history.UnknownCommand}
	}
	query := r.URL.Query()
	namespace := cmp.Or(query.Get("namespace"), asked.Namespace, history.Value(history.Value(asked.Job).Namespace), api.DefaultNamespace)
	c, job := &history.Command{Kind: kind}, history.JobKey{Namespace: namespace, ID: subject}
	switch kind {
	case history.RegisterJob, history.PlanJob:
		job.ID = history.Value(history.Value(asked.Job).ID)
		c.Job, c.Spec, c.KeepsCounts, c.KeepsResources = job, asked.Job, asked.PreserveCounts, asked.PreserveResources
		if asked.EnforceIndex {
			c.IfIndex = &asked.JobModifyIndex
		}
	case history.ScaleJob:
		if asked.JobModifyIndex > 0 {
			c.IfIndex = &asked.JobModifyIndex
		}
		// With no count, it only adds a note to the job's scaling events.
		if c.Job = job; asked.Count != nil {
			c.Groups, c.Count = []string{asked.Target.Group}, *asked.Count
		}
	case history.RevertJob, history.ForceLaunch, history.MarkVersion:
		c.Job, c.Version = job, asked.JobVersion
	case history.StopJob:
		c.Job, c.Purge = job, query.Get("purge") == "true"
	case history.DispatchJob:
		c.Job, c.Meta, c.Priority = job, asked.Meta, asked.Priority
		if len(asked.Payload) > 0 {
			c.Digest = contentDigest(asked.Payload)
		}
		if token := query.Get("idempotency_token"); token != "" {
			c.Token = redact.Hash(token)
		}
	case history.ApplyMeta:
		c.ID, c.Meta = cmp.Or(query.Get("node_id"), asked.NodeID), asked.Meta
	case history.PutVariable:
		c.Variable = history.VariableKey{Namespace: namespace, Path: subject}
		if index, err := strconv.ParseUint(query.Get("cas"), 10, 64); err == nil {
			c.IfIndex = &index
		}
		if query.Has("lock-acquire") || query.Has("lock-release") || query.Has("lock-renew") {
			c.Digest = history.Unreadable
		} else if r.Method != http.MethodDelete {
			c.Digest = itemsDigest(asked.Items)
		}
	case history.ConfigureScheduler:
		c.Scheduler = &asked.Scheduler
	default:
		c.ID, c.Task, c.AllTasks = subject, cmp.Or(asked.Task, asked.TaskName), asked.AllTasks
		c.On, c.MarksEligible = asked.Pause || asked.DrainSpec != nil || asked.Eligibility == api.NodeSchedulingEligible, asked.MarkEligible
		if !asked.All {
			c.Groups = asked.Groups
		}
	}
	return c
}

func readAnswer(c *history.Command, body io.Reader) {
	var answer struct {
		EvalID, DispatchedJobID     string
		JobModifyIndex, ModifyIndex uint64
		Diff                        api.JobDiff
		Updated                     bool
		Volume                      struct{ ID string }
		FailedTGAllocs              map[string]*history.Metrics
		Annotations                 struct {
			DesiredTGUpdates map[string]history.PlannedUpdates
		}
	}
	_ = json.NewDecoder(body).Decode(&answer) // some commands are answered with nothing, or with a snapshot
	c.ID, c.EvalID, c.JobModifyIndex = cmp.Or(c.ID, answer.DispatchedJobID, answer.Volume.ID), answer.EvalID, answer.JobModifyIndex
	c.ModifyIndex = answer.ModifyIndex
	for _, group := range answer.Diff.TaskGroups {
		if !showsChange(group) {
			c.Unchanged = append(c.Unchanged, group.Name)
		}
	}
	if c.Diff, c.Unplaceable = changedFields(answer.Diff), answer.FailedTGAllocs; len(c.Unplaceable) == 0 {
		c.Plan = answer.Annotations.DesiredTGUpdates
	}
	// A check-and-set that fails is answered with status 200.
	c.Acknowledged = c.Kind != history.ConfigureScheduler || answer.Updated
}
