# A stateful service: volumes, Vault, a user, a device, and a task for each point of the lifecycle.
job "database" {
  datacenters = ["dc1"]
  priority    = 80

  group "db" {
    shutdown_delay = "1s"

    volume "data" {
      type   = "host"
      source = "aaa"
    }

    volume "backup" {
      type            = "csi"
      source          = "ebs-backup"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }

    network {
      port "db" { static = 5432 }
    }

    task "restore" {
      driver = "raw_exec"
      lifecycle { hook = "prestart" }
      artifact { source = "https://example.com/dump.tar.gz" }
      config { command = "local/restore" }
    }

    task "postgres" {
      driver       = "docker"
      user         = "no-such-user"
      leader       = true
      kill_timeout = "20s"

      config { image = "postgres:17" }
      vault {}

      template {
        destination = "secrets/env"
        env         = true
        data        = "PASSWORD={{ with secret \"kv/db\" }}{{ .Data.password }}{{ end }}"
      }

      volume_mount {
        volume      = "data"
        destination = "/var/lib/postgresql"
      }

      volume_mount {
        volume      = "backup"
        destination = "/backup"
      }

      service {
        name     = "postgres"
        provider = "nomad"
        port     = "db"

        check {
          type     = "tcp"
          interval = "5s"
          timeout  = "1s"
        }
      }

      resources {
        cpu    = 1000
        memory = 512
        device "nvidia/gpu" {}
      }
    }

    task "exporter" {
      driver = "java"
      config { jar_path = "local/exporter.jar" }

      lifecycle {
        hook    = "poststart"
        sidecar = true
      }
    }

    task "farewell" {
      driver = "docker"
      lifecycle { hook = "poststop" }
      config { image = "curl:8" }
    }
  }
}
