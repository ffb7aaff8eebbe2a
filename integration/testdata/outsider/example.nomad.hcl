job "example" {
  datacenters = ["dc1"]

  group "app" {
    count = 2

    constraint {
      distinct_hosts = true
    }

    task "idle" {
      driver = "raw_exec"

      config {
        command = "/bin/busybox"
        args    = ["sleep", "3600"]
      }
    }
  }
}
