# These only plan, so they need no host.

variables {
  hosts         = [for i in range(7) : { address = "192.0.2.${i + 1}" }]
  ssh_user      = "admin"
  nomad_version = "1.11.3"
  secrets_dir   = "my secrets"
}

run "defaults" {
  command = plan

  assert {
    condition = [for h in jsondecode(output.inventory).hosts : "${h.name} ${h.role} ${h.ssh.host}:${h.ssh.port}"] == [
      "s1 server 192.0.2.1:22", "s2 server 192.0.2.2:22", "s3 server 192.0.2.3:22",
      "c1 client 192.0.2.4:22", "c2 client 192.0.2.5:22", "c3 client 192.0.2.6:22", "c4 client 192.0.2.7:22",
    ]
    error_message = "The first three hosts must be the servers."
  }
  assert {
    condition     = join(" ", local.clients[*].datacenter) == "dc1 dc1 dc2 dc1"
    error_message = "Every third client must be in dc2."
  }
  assert {
    condition = jsondecode(output.inventory).api == {
      address         = "https://192.0.2.1:4646"
      token_file      = abspath("my secrets/token")
      ca_cert         = abspath("my secrets/ca.pem")
      client_cert     = abspath("my secrets/cli.pem")
      client_key      = abspath("my secrets/cli-key.pem")
      tls_server_name = "server.global.nomad"
    }
    error_message = "The API must be the first server's, with absolute paths and no secret."
  }
  assert {
    condition = jsondecode(output.inventory).hosts[0].ssh == {
      host     = "192.0.2.1", port = 22, user = "admin", key = "", sudo = true
      host_key = "", known_hosts = pathexpand("~/.ssh/known_hosts"), bastion = null
    }
    error_message = "SSH must default to the agent, sudo and the user's known_hosts."
  }
}

run "everything_given" {
  command = plan
  variables {
    hosts = [
      { address = "192.0.2.1", role = "client", name = "edge", datacenter = "west", host_key = "ssh-ed25519 AAAAone root@edge\r\n" },
      { address = "192.0.2.2", ssh_host = "nomad.example", ssh_port = 2222, host_key = "ssh-gate ecdsa-sha2-nistp256 AAAAtwo" },
    ]
    ssh_user      = "root"
    ssh_key_file  = "~/key"
    bastion       = { host = "gate.example", user = "guest" }
    nomad_version = " v1.9.7\n"
    nomad_binary  = ""
  }

  assert {
    condition     = jsondecode(output.inventory).hosts[*].name == ["edge", "s1"] && jsondecode(output.inventory).api.address == "https://nomad.example:4646"
    error_message = "A server must be numbered among the servers, and serve the API wherever it is in the list."
  }
  assert {
    condition     = jsondecode(output.inventory).hosts[*].ssh.host_key == ["ssh-ed25519 AAAAone", "ecdsa-sha2-nistp256 AAAAtwo"]
    error_message = "A host key must lose the name before it and the comment after it."
  }
  assert {
    condition = jsondecode(output.inventory).hosts[1].ssh.bastion == {
      host     = "gate.example", port = 22, user = "guest", key = pathexpand("~/key")
      host_key = "", known_hosts = pathexpand("~/.ssh/known_hosts")
    }
    error_message = "The bastion must default to the hosts' key."
  }
  assert {
    condition     = !jsondecode(output.inventory).hosts[0].ssh.sudo
    error_message = "root must need no sudo."
  }
  assert {
    condition     = local.settings.edge.NOMAD_VERSION == "1.9.7" && local.settings.edge.DATACENTER == "west" && local.settings.edge.SERVERS == "192.0.2.2"
    error_message = "The host must get the bare version, its datacenter and the servers' addresses."
  }
}

run "disposable_hosts" {
  command = plan
  variables {
    disposable = true
  }

  assert {
    condition     = jsondecode(output.inventory).hosts[0].ssh.known_hosts == abspath("my secrets/known_hosts")
    error_message = "Keys that are trusted on first use must stay out of the user's known_hosts."
  }
}
