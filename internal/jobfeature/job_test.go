package jobfeature

import (
	"slices"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/nomad/api"
	"github.com/shoenig/test/must"

	"github.com/nomade2e/nomad-e2e/internal/release"
)

func TestEveryChoiceIsWritten(t *testing.T) {
	setting := Setting{Nomad: release.Default, PreferC1: true}
	for _, f := range All {
		for _, jobType := range slices.DeleteFunc(slices.Clone(Types), func(kind string) bool { return !f.Fits(kind) }) {
			plain := Job{Name: "one", Type: jobType}
			written := map[string]string{string(plain.HCL(setting)): ""}
			for _, choice := range slices.Compact(slices.Clone(f.Choices)) {
				text := plain.With(f.Name, choice).HCL(setting)
				about := must.Sprintf("%s=%s for a %s job:\n%s", f.Name, choice, jobType, text)
				file, problems := hclsyntax.ParseConfig(text, "one.hcl", hcl.InitialPos)
				must.SliceEmpty(t, problems, about)
				must.Eq(t, []string{"one"}, file.Body.(*hclsyntax.Body).Blocks[0].Labels, about)
				must.StrNotContains(t, string(text), "null", about)
				must.MapNotContainsKey(t, written, string(text), about)
				written[string(text)] = choice
			}
		}
	}
}

func TestAJobReadsAsIfAPersonWroteIt(t *testing.T) {
	job := Job{Name: "web", Type: api.JobTypeSystem, Features: Choices{"priority": "80", "lost_after": "8s", "task": "fails-elsewhere", "port": "static"}}
	must.Eq(t, `job "web" {
  type        = "system"
  datacenters = ["dc1"]
  priority    = 80
  group "app" {
    max_client_disconnect = "8s"
    restart {
      attempts = 0
      mode     = "fail"
    }
    network {
      port "http" {
        static = 7001
      }
    }
    task "main" {
      driver = "raw_exec"
      config {
        command = "/bin/busybox"
        args    = ["sh", "-c", "[ ${node.unique.name} = c1 ] || exit 1; exec /bin/busybox sleep 3600"]
      }
      resources {
        memory = 100
      }
    }
  }
}
`, string(job.HCL(Setting{Nomad: "1.5.6"})))
}
