//go:build linux

package integration

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
)

// Every made-up secret begins with Zq81. None has a name or a form that would give it away.
const withSecrets = `# The report came with Zq81comment.
cluster clients=dc1

nomad var put nomad/jobs/web a=Zq81variable
nomad job run -detach -var b=Zq81flag -var-file web.vars web.hcl # Zq81remark
await allocs web 1 running
nomad job run -detach launcher.hcl
nomad job dispatch -detach -meta a=Zq81dispatched launcher payload.txt
nomad node meta apply -node-id $c1 b=Zq81applied
pick a alloc web
expect ready nomad alloc logs $a
nomad job inspect web
nomad node status -verbose $c1
nomad var get nomad/jobs/web
on c1 echo Zq81shell; cat $DATA_DIR/alloc/$a/web/local/app.env
? nomad job run -detach broken.hcl
LAST

-- web.vars --
c = "Zq81varfile"
-- payload.txt --
Zq81payload
-- agent/c1.hcl --
# Zq81agentcomment
client {
  meta { a = "Zq81node" }
}
-- broken.hcl --
job "broken" {
  meta { a = file("Zq81path") }
}
-- launcher.hcl --
job "launcher" {
  type = "batch"
  parameterized { meta_optional = ["a"] }
  group "once" {
    reschedule { attempts = 0 }
    restart { attempts = 0 }
    task "once" {
      driver = "raw_exec"
      config { command = "/Zq81command" }
    }
  }
}
-- web.hcl --
# Zq81hclcomment
variable "a" { default = "Zq81default" }
variable "b" {}
variable "c" {}
job "web" {
  meta { a = "Zq81meta" }
  group "web" {
    update { min_healthy_time = "100ms" }
    network {
      port "http" {}
    }
    service {
      name     = "web"
      port     = "http"
      provider = "nomad"
      tags     = ["Zq81tag"]
    }
    task "web" {
      driver = "raw_exec"
      config {
        command = "/bin/busybox"
        args    = ["sh", "-c", "env; echo -n $A | base64; cat local/app.env >&2; echo ready; exec sleep 3600", "--pass", "Zq81argument"]
      }
      env {
        A = var.a
        B = var.b
        C = var.c
        D = "postgres://app:Zq81url@db.example.com/app"
        P = "blue fox eats plums"
        E = file("OUTSIDE")
        F = <<EOT
Zq81heredoc
EOT
      }
      template {
        destination = "local/app.env"
        data        = <<EOT
G=abcdefg(Zq81bracket
H=$Zq81dollar
I=päss-Zq81umlaut
{'j': 'Zq81python'}
{"auths":{"r.example.com":{"auth":"Zq81docker"}}}
EOT
      }
    }
  }
}
`

func TestReproKeepsFreeTextOutOfItsResults(t *testing.T) {
	for last, status := range map[string]int{"settle": 0, "! expect web nomad job inspect web": 1, "on c1 echo Zq81last; false": 2} {
		// The name becomes a part of the file's path, which is no secret.
		t.Run(fmt.Sprint("exit ", status), func(t *testing.T) {
			t.Parallel()
			r := newRun(t, command, "repro", filepath.Join(t.TempDir(), "bug.txtar"))
			outside := filepath.Join(t.TempDir(), "outside")
			must.NoError(t, os.WriteFile(outside, []byte("Zq81outside"), 0o600))
			must.NoError(t, os.WriteFile(r.Args[2], []byte(strings.NewReplacer("LAST", last, "OUTSIDE", outside).Replace(withSecrets)), 0o600))
			must.Eq(t, status, r.status())
			r.mustNotHold("Zq81")
			r.mustNotHold("fox eats")
			r.mustNotHold(base64.RawStdEncoding.EncodeToString([]byte("Zq81default")))

			results := r.results()
			must.FileContains(t, filepath.Join(results.Path(results.Results[0]), "commands.txt"), "nomad job inspect web\n{")
			logs, err := filepath.Glob(filepath.Join(results.Path(results.Results[0]), "tasks/*/web.stdout.0"))
			must.NoError(t, err)
			must.Len(t, 1, logs)
			must.FileContains(t, logs[0], "ready")
		})
	}
}
