# A job from before 1.8, which counts on max_client_disconnect. Its timers are short.
variable "datacenter" {
  type = string
}

variable "password" {
  type = string
}

variable "count" {
  default = 1
}

job "edge" {
  datacenters = [var.datacenter]
  namespace   = "shops"

  constraint {
    attribute = "${meta.role}"
    value     = "till"
  }

  meta {
    login = var.password
  }

  group "till" {
    count                 = var.count
    max_client_disconnect = "1h"

    update { min_healthy_time = "1s" }
    migrate { min_healthy_time = "1s" }

    network {
      port "http" { static = 80 }
    }

    service {
      name = "till"
      port = "http"
    }

    task "app" {
      driver = "docker"
      config { image = "till:4" }

      env {
        DSN = "postgres://till:${var.password}@db/till"
      }

      template {
        destination = "local/prices"
        data        = "{{ key \"prices\" }}"
      }
    }
  }
}
