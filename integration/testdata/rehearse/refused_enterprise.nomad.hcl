job "web" {
  group "g" {
    update { min_healthy_time = "100ms" }
    task "t" {
      driver = "docker"
      config { image = "nginx:1.27" }
      vault { cluster = "second" }
      template {
        destination = "local/a"
        data        = "x"
        perms       = "999"
      }
    }
  }
}
