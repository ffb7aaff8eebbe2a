# A service whose task is never restarted, and whose timers are as short as Nomad allows.
job "service" {
  datacenters = ["dc1"]

  group "app" {
    restart {
      attempts = 0
      mode     = "fail"
    }

    reschedule {
      unlimited      = true
      delay          = "5s"
      delay_function = "constant"
    }

    update {
      min_healthy_time = "100ms"
    }

    migrate {
      min_healthy_time = "100ms"
    }

    task "main" {
      driver = "raw_exec"

      config {
        command = "/bin/busybox"
        args    = ["sh", "-c", file("task.sh")]
      }

      env {
        NODE = "${node.unique.name}"
      }

      resources {
        cpu    = 20
        memory = 64
      }
    }
  }
}
