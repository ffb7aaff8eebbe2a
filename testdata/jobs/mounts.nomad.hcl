# A service that declares two host volumes and mounts one.
job "mounts" {
  datacenters = ["dc1"]

  group "app" {
    volume "aaa" {
      type   = "host"
      source = "aaa"
    }

    volume "bbb" {
      type   = "host"
      source = "bbb"
    }

    restart {
      attempts = 0
      mode     = "fail"
    }

    update {
      min_healthy_time = "100ms"
    }

    task "main" {
      driver = "exec"

      config {
        command = "/bin/busybox"
        args    = ["sh", "-c", file("task.sh")]
      }

      env {
        NODE = "${node.unique.name}"
      }

      volume_mount {
        volume      = "aaa"
        destination = "/mnt/aaa"
      }

      resources {
        cpu    = 20
        memory = 400 # older releases copy their own binary into it as the task starts
      }
    }
  }
}
