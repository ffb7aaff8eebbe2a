package jobfeature

import (
	"cmp"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

// FieldChange is a job before and after a change to one field.
type FieldChange struct {
	// Path is that of the field in HCL, such as "group.task.kill_timeout". A block's label is its field "LABEL".
	Path string
	// Subject groups the changes into scenarios.
	Subject       string
	Before, After Job
	Needs         *release.Feature
	Root          bool
}

// block is a type of block, with the changes to make in it.
type block struct {
	subject string
	// at lists the places where it can be.
	at string
	// The job has this type, by default service, and these features.
	jobType string
	with    Choices
	// parent and base are what the block above it and the block itself begin with.
	parent, base string
	needs        *release.Feature
	root         bool
	// changes has HCL, as for [Edit.Set], whose last attribute is the change. The job has any before that from the start.
	changes []string
}

func each(changes ...string) []string { return changes }

const (
	onServices  = "group.service group.task.service"
	nomadOnHTTP = `name = "web"; provider = "nomad"; port = "http"`
	secondName  = `name = "second"; aud = ["one"]`
)

var (
	withPort   = Choices{"port": "dynamic", "host_network": HostNetwork}
	withServer = Choices{"check": "http"}
	withScript = Choices{"template": "script"}
)

// blocks has a change for every field that Unchanged gives no reason for.
var blocks = []block{
	{subject: "job", changes: each(`name = "other"`, `priority = 70`, `all_at_once = true`, `datacenters = ["dc1", "dc2"]`, `node_pool = "all"`, `region = "global"`, `meta = { a = "1" }`)},
	{subject: "job", at: "ui", needs: &release.FieldsOf18, changes: each(`description = "new"`)},
	{subject: "job", at: "ui.link", base: `label = "a"; url = "a"`, needs: &release.FieldsOf18, changes: each(`label = "b"`, `url = "b"`)},
	{subject: "job", at: "periodic", jobType: api.JobTypeBatch, with: Choices{"periodic": "yearly"}, changes: each(
		`cron = "0 0 0 2 1 * 2099"`, `cron; crons = ["0 0 0 1 1 * 2099"]; crons = ["0 0 0 2 1 * 2099"]`, `enabled = false`, `prohibit_overlap = false`, `time_zone = "UTC"`,
	)},
	{subject: "job", at: "parameterized", jobType: api.JobTypeBatch, with: Choices{"parameterized": "true"}, changes: each(
		`payload = "forbidden"`, `meta_optional = ["size"]`, `meta_required = ["size"]`,
	)},
	{subject: "job", at: "group.task.dispatch_payload", jobType: api.JobTypeBatch, with: Choices{"parameterized": "true"}, changes: each(`file = "input"`)},

	{subject: "placement", at: "constraint" + within("constraint"), base: `attribute = "${meta.rack}"; value = "a"`, changes: each(
		`attribute = "${meta.level}"`, `value = "c"`, `operator = "regexp"`,
	)},
	{subject: "placement", at: "affinity" + within("affinity"), base: `attribute = "${meta.rack}"; value = "a"; weight = 50`, changes: each(
		`attribute = "${meta.level}"`, `value = "c"`, `operator = "!="`, `weight = -20`,
	)},
	{subject: "placement", at: "spread group.spread", base: `attribute = "${meta.rack}"; weight = 50`, changes: each(`attribute = "${meta.level}"`, `weight = 20`)},
	{subject: "placement", at: "spread.target group.spread.target", parent: `attribute = "${meta.rack}"; weight = 50`, base: `LABEL = "a"; percent = 80`, changes: each(
		`LABEL = "c"`, `percent = 60`,
	)},

	{subject: "update", at: "update group.update", base: `min_healthy_time = "100ms"`, changes: each(
		`stagger = "1s"`, `max_parallel = 0`, `health_check = "task_states"`, `min_healthy_time = "200ms"`, `healthy_deadline = "6m"`, `progress_deadline = "11m"`,
		`canary = 1`, `auto_revert = true`, `canary = 1; auto_promote = true`,
	)},
	{subject: "update", at: "migrate group.migrate", base: `min_healthy_time = "100ms"`, changes: each(
		`max_parallel = 0`, `health_check = "task_states"`, `min_healthy_time = "200ms"`, `healthy_deadline = "6m"`,
	)},

	{subject: "failure", at: "reschedule group.reschedule", base: `attempts = 1; interval = "1h"; delay = "5s"; delay_function = "constant"; max_delay = "1m"; unlimited = false`, changes: each(
		`attempts = 2`, `interval = "2h"`, `delay = "6s"`, `delay_function = "fibonacci"`, `max_delay = "2m"`, `attempts = 0; unlimited = true`,
	)},
	{subject: "failure", at: "group.restart group.task.restart", base: `attempts = 1; delay = "1s"; mode = "fail"`, changes: each(
		`attempts = 2`, `interval = "1h"`, `delay = "2s"`, `mode = "delay"`, `render_templates = true`,
	)},
	{subject: "failure", at: "group.disconnect", needs: &release.DisconnectBlock, changes: each(
		`lost_after = "10m"`, `stop_on_client_after = "10m"`, `lost_after = "10m"; replace = false`, `lost_after = "10m"; reconcile = "keep_original"`,
	)},

	{subject: "group", at: "group", changes: each(`LABEL = "other"`, `count = 2`, `count = 2; count = 1`, `meta = { a = "1" }`, `shutdown_delay = "1s"`)},
	{subject: "group", at: "group", jobType: api.JobTypeBatch, needs: &release.FieldsOf20, changes: each(`max_run_duration = "1h"`)},
	{subject: "group", at: "group.ephemeral_disk", changes: each(`sticky = true`, `migrate = true`, `size = 400`)},
	{subject: "group", at: "group.scaling", base: `min = 0; max = 3`, changes: each(`min = 1`, `max = 4`, `enabled = false`)},
	{subject: "group", at: "group.scaling.policy", parent: `min = 0; max = 3`, changes: each(`cooldown = "1m"`)},
	{subject: "group", at: "group.network", with: withPort, changes: each(`mode = "host"`)},
	{subject: "group", at: "group.network.dns", with: withPort, changes: each(`servers = ["127.0.0.1"]`, `searches = ["test"]`, `options = ["ndots:2"]`)},
	{subject: "group", at: "group.network.port", with: withPort, changes: each(`LABEL = "other"`, `static = 7901`, `to = 80`, `host_network = "`+HostNetwork+`"`)},
	// Its old and new allocation collide on the port, which would keep other jobs off the node.
	{subject: "static_port", at: "group.network.port", with: withPort, needs: &release.FieldsOf19, changes: each(`static = 7902; ignore_collision = true`)},

	{subject: "volume", at: "group.volume", with: Choices{"volume": "aaa"}, changes: each(
		`LABEL = "other"`, `source = "bbb"`, `read_only = true`, `source = "`+NumberedVolume+`"; per_alloc = true`,
	)},
	{subject: "volume", at: "group.volume", with: Choices{"dynamic_volume": "single-node-writer"}, needs: &release.DynamicHostVolumes, changes: each(
		`sticky = true`, `access_mode = "single-node-single-writer"`, `attachment_mode = "block-device"`,
	)},
	// Only a task that mounts the volume shows whether these have reached it.
	{subject: "volume", at: "group.volume", with: Choices{"driver": "exec", "mount": "writable"}, root: true, changes: each(`source = "aaa"`, `read_only = true`)},
	{subject: "volume", at: "group.task.volume_mount", with: Choices{"driver": "exec", "volume": "aaa", "mount": "writable"}, root: true, changes: each(
		`volume = "static"`, `destination = "/mnt/other"`, `read_only = true`, `propagation_mode = "host-to-task"`,
	)},
	{subject: "volume", at: "group.task.volume_mount", with: Choices{"driver": "exec", "mount": "writable"}, root: true, needs: &release.FieldsOf18, changes: each(`selinux_label = "z"`)},

	{subject: "task", at: "group.task", changes: each(
		`LABEL = "other"`, `env = { A = "1" }`, `meta = { a = "1" }`, `kill_timeout = "2s"`, `kill_signal = "SIGTERM"`, `shutdown_delay = "1s"`, `leader = true`,
	)},
	{subject: "task", at: "group.task", root: true, changes: each(`driver = "exec"`, `driver = "exec"; user = "daemon"`)},
	{subject: "task", at: "group.task.config", changes: each(`args = ["sleep", "3601"]`)},
	{subject: "task", at: "group.task.lifecycle", with: Choices{"leader": "true"}, parent: `leader = false`, base: `hook = "poststart"; sidecar = true`, changes: each(
		`hook = "prestart"`, `sidecar = false`,
	)},
	{subject: "task", at: "group.task.resources", changes: each(`cpu = 200`, `memory = 200`, `memory_max = 200`)},
	{subject: "task", at: "group.task.resources", root: true, changes: each(`cores = 1`)},
	{subject: "task", at: "group.task.resources", needs: &release.FieldsOf18, changes: each(`secrets = 2`, `memory_max = 300; secrets = 3`)},
	{subject: "task", at: "group.task.logs", with: Choices{"logs": "2"}, changes: each(`max_files = 3`, `max_file_size = 5`, `disabled = true`)},
	{subject: "task", at: "group.task.action", base: `LABEL = "one"; command = "true"`, changes: each(`LABEL = "two"`, `command = "false"`, `args = ["1"]`)},

	{subject: "template", at: "group.task.template", base: `data = "A=1"; destination = "local/a"`, changes: each(
		`data = "A=2"`, `destination = "local/b"`, `change_mode = "noop"`, `change_mode = "signal"; change_signal = "SIGWINCH"; change_signal = "SIGCONT"`,
		`splay = "1s"`, `perms = "600"`, `left_delimiter = "[["`, `right_delimiter = "]]"`, `env = true`, `error_on_missing_key = true`,
	)},
	{subject: "template", at: "group.task.template", with: Choices{"artifact": "local/regions"}, base: `destination = "local/a"`, changes: each(`source = "local/regions"; source = "./local/regions"`)},
	{subject: "template", at: "group.task.template", base: `data = "A=1"; destination = "local/a"`, root: true, changes: each(`uid = 65534`, `gid = 65534`)},
	{subject: "template", at: "group.task.template", base: `data = "A=1"; destination = "local/a"`, needs: &release.FieldsOf111, changes: each(`once = true`)},
	{subject: "template", at: "group.task.template.wait", with: withScript, changes: each(`min = "150ms"`, `max = "300ms"`)},
	{subject: "template", at: "group.task.template.change_script", with: withScript, changes: each(
		`command = "/bin/true"`, `args = ["echo"]`, `timeout = "9s"`, `fail_on_error = false`,
	)},
	{subject: "template", at: "group.task.template.change_script", with: withScript, needs: &release.FieldsOf20, changes: each(`run_on_first_render = true`)},

	{subject: "artifact", at: "group.task.artifact", with: Choices{"artifact": "local/regions"}, changes: each(
		`source = "`+ArtifactSource+`?pretty"`, `destination = "local/other"`, `mode = "any"`,
	)},
	{subject: "artifact", at: "group.task.artifact.options group.task.artifact.headers", with: Choices{"artifact": "local/regions"}, changes: each(`archive = "false"`)},
	{subject: "artifact", at: "group.task.artifact", with: Choices{"artifact": "local/regions"}, needs: &release.FieldsOf19, changes: each(`insecure = true`, `chown = true`)},
	{subject: "artifact", at: "group.task.secret", with: Choices{"secret_block": "nomad", "template": "noop"}, needs: &release.FieldsOf111, changes: each(`LABEL = "other"`)},
	{subject: "artifact", at: "group.task.identity", base: secondName, changes: each(
		`name = "third"`, `aud = ["two"]`, `env = true`, `file = true`, `ttl = "1h"`, `ttl = "1h"; change_mode = "restart"`,
		`ttl = "1h"; change_mode = "signal"; change_signal = "SIGWINCH"; change_signal = "SIGCONT"`,
	)},
	{subject: "artifact", at: "group.task.identity", base: secondName, needs: &release.FieldsOf19, changes: each(`file = true; filepath = "local/token"`)},

	{subject: "service", at: onServices, with: withPort, base: nomadOnHTTP, changes: each(
		`name = "other"`, `tags = ["one"]`, `canary_tags = ["one"]`, `port = "admin"`, `address = "127.0.0.2"`, `address_mode = "host"`,
		`on_update = "ignore"`,
	)},
	{
		subject: "service", at: "group.service.meta group.service.canary_meta group.task.service.meta group.task.service.canary_meta",
		with: withPort, parent: nomadOnHTTP, changes: each(`a = "1"`),
	},
	{subject: "service", at: "group.service.check_restart group.task.service.check_restart", with: withPort, parent: nomadOnHTTP, changes: each(`limit = 9`, `grace = "1m"`)},

	{subject: "check", at: "group.service.check group.task.service.check", with: withServer, parent: nomadOnHTTP, base: `type = "http"; path = "/"; interval = "1s"; timeout = "5s"`, changes: each(
		`name = "other"`, `type = "tcp"`, `path = "/index.html"`, `protocol = "http"`, `port = "http"`, `address_mode = "host"`, `interval = "2s"`, `timeout = "6s"`,
		`method = "GET"`, `body = "1"`, `on_update = "ignore"`,
	)},
	{subject: "check", at: "group.service.check.header", with: withServer, changes: each(`A = ["1"]`)},
	{subject: "check", at: "group.service.check.check_restart", with: withServer, changes: each(`limit = 9`, `grace = "1m"`)},
}

// Unchanged says why FieldChanges leaves out some fields. A key is a path, or after a dot the end of one, and covers all below it.
var Unchanged = map[string]string{
	"id":        "another ID is another job",
	"namespace": "a job in another namespace is another job; the feature namespace has one",
	"type":      "Nomad refuses to change it, and every type has its scenarios",

	"multiregion": "it needs Enterprise", ".numa": "it needs Enterprise", ".schedule": "it needs Enterprise", "group.task.scaling": "it needs Enterprise",
	".vault": "it needs Vault", ".vault_grace": "it needs Vault", ".secret.provider": "the other providers are Vault and plugins", ".secret.env": "only a plugin takes it",
	".secret.path": "a job may read only the variables under its own name", ".secret.config": "it names another namespace",
	".csi_plugin": "it needs CSI", ".mount_options": "it needs CSI", ".volume.type": "the other type is CSI",
	".resources.device": "it needs a device plugin",
	".network.hostname": "it needs a bridge network", ".network.cni": "it needs CNI",

	".consul": forConsul, ".connect": forConsul, ".task.kind": forConsul, ".identity.service_name": forConsul, ".identity.extra_claims": "it needs a namespace that offers claims",
	".service.provider": forConsul, ".service.cluster": forConsul, ".service.kind": forConsul, ".service.identity": forConsul, ".service.weights": forConsul,
	".service.task": forConsul, ".enable_tag_override": forConsul, ".tagged_addresses": forConsul, ".ignore_warnings": forConsul,
	".check.command": forConsul, ".check.args": forConsul, ".check.task": forConsul, ".check.expose": forConsul, ".check.advertise": forConsul,
	".check.initial_status": forConsul, ".check.notes": forConsul, ".check.grpc_service": forConsul, ".check.grpc_use_tls": forConsul,
	".check.tls_server_name": forConsul, ".check.tls_skip_verify": "it needs a task that serves TLS",
	".success_before_passing": forConsul, ".failures_before_critical": forConsul, ".failures_before_warning": forConsul,

	"group.max_client_disconnect": deprecated, "group.stop_after_client_disconnect": deprecated, "group.prevent_reschedule_on_lost": deprecated,
	".logs.enabled": deprecated, ".resources.disk": deprecated, ".resources.iops": deprecated, ".resources.network": deprecated,
	".network.mbits": deprecated, ".network.device": deprecated, ".network.cidr": deprecated, ".network.ip": deprecated, ".network.reserved_ports": deprecated,
	"group.task.service.check.check_restart": "it is changed in a group's check", "group.task.service.check.header": "it is changed in a group's check",
	"group.scaling.type": "a group's policy has only one type",
}

const (
	forConsul  = "only Consul uses it"
	deprecated = "it is deprecated, and newer releases drop or refuse it"
)

// within lists a type of block in a group and in a task.
func within(kind string) string { return " group." + kind + " group.task." + kind }

// FieldChanges returns a change to every field of a jobspec that Unchanged has no reason for.
func FieldChanges() (changes []FieldChange) {
	for _, b := range blocks {
		for _, at := range strings.Split(b.at, " ") {
			for _, change := range b.changes {
				changes = append(changes, b.change(at, change))
			}
		}
	}
	return changes
}

func (b block) change(at, attributes string) FieldChange {
	given, change := "", attributes
	if i := strings.LastIndex(attributes, "; "); i >= 0 {
		given, change = attributes[:i], attributes[i+2:]
	}
	job := Job{Type: cmp.Or(b.jobType, api.JobTypeService), Features: b.with}
	if at == "update" || at == "migrate" || at == "reschedule" {
		job = job.Edited(Edit{Block: "group." + at, Remove: true}) // or it would override the job's
	}
	if b.parent != "" {
		job = job.Edited(Edit{Block: at[:strings.LastIndex(at, ".")], Set: b.parent})
	}
	job = job.Edited(Edit{Block: at, Set: b.base}, Edit{Block: at, Set: given})
	name, _, _ := strings.Cut(change, " = ")
	return FieldChange{
		Path: strings.TrimPrefix(at+"."+name, "."), Subject: b.subject, Needs: b.needs, Root: b.root,
		Before: job, After: job.Edited(Edit{Block: at, Set: change}),
	}
}
