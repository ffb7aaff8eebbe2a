# A batch job whose task runs until it is told to exit, and is never restarted.
job "batch" {
  type        = "batch"
  datacenters = ["dc1"]

  group "app" {
    restart {
      attempts = 0
      mode     = "fail"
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
