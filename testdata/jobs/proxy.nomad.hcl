# A system job in the shape of an ingress proxy: one class of node, static ports and a host volume.
job "proxy" {
  type        = "system"
  datacenters = ["dc1"]

  constraint {
    attribute = "${node.class}"
    value     = "e2e"
  }

  update {
    max_parallel     = 10
    min_healthy_time = "100ms"
  }

  group "app" {
    network {
      port "http" {
        static = 8080
      }

      port "admin" {
        static = 8081
      }
    }

    volume "certificates" {
      type      = "host"
      source    = "aaa"
      read_only = true
    }

    task "main" {
      driver = "raw_exec"

      config {
        command = "/bin/busybox"
        args    = ["sh", "-c", file("task.sh")]
      }

      env {
        NODE   = "${node.unique.name}"
        LISTEN = "1"
      }

      resources {
        cpu    = 20
        memory = 64
      }
    }
  }
}
