# A service mesh: a sidecar proxy, and a gateway whose group has no task of its own.
job "mesh" {
  datacenters = ["dc1"]
  region      = "europe"

  constraint {
    attribute = "${attr.consul.version}"
    operator  = "semver"
    value     = ">= 1.8.0"
  }

  group "api" {
    network {
      mode     = "bridge"
      hostname = "api"
      port "metrics" { to = 9102 }
    }

    service {
      name = "count-api"
      port = "9001"

      connect {
        sidecar_service {}
        sidecar_task {
          resources { memory = 64 }
        }
      }
    }

    task "api" {
      driver = "podman"
      config { image = "counter-api:v3" }
    }
  }

  group "ingress" {
    network {
      mode = "bridge"
      port "inbound" {
        static = 443
        to     = 8443
      }
    }

    service {
      name = "edge"
      port = "inbound"

      connect {
        gateway {
          ingress {
            listener {
              port     = 8443
              protocol = "tcp"
              service { name = "count-api" }
            }
          }
        }
      }
    }
  }

  group "metrics" {
    network { mode = "bridge" }

    service {
      name         = "metrics"
      provider     = "nomad"
      port         = "9102"
      address_mode = "alloc"
    }

    task "exporter" {
      driver = "docker"
      config { image = "exporter:2" }
    }
  }
}
