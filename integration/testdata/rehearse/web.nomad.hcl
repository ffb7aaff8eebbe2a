# A web service as the tutorials write it: Docker, a Consul service and a template.
job "web" {
  datacenters = ["dc1"]

  group "web" {
    count = 3

    network {
      port "http" { to = 8080 }
    }

    service {
      name = "web"
      port = "http"
      tags = ["urlprefix-/"]

      check {
        type     = "http"
        path     = "/health"
        interval = "10s"
        timeout  = "2s"
      }
    }

    task "server" {
      driver      = "docker"
      kill_signal = "SIGQUIT"

      config {
        image = "nginx:1.27"
        ports = ["http"]
      }

      env {
        FAIL = "over"
      }

      template {
        destination   = "local/upstreams.conf"
        change_mode   = "signal"
        change_signal = "SIGHUP"
        data          = <<-EOT
          {{ range service "api" }}server {{ .Address }}:{{ .Port }};{{ end }}
        EOT
      }

      resources {
        cpu    = 500
        memory = 256
      }
    }
  }
}
