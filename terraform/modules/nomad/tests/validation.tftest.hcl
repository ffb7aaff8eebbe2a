# These only plan, so they need no host.

variables {
  hosts         = [{ address = "192.0.2.1" }, { address = "192.0.2.2", role = "client" }]
  ssh_user      = "admin"
  nomad_version = "1.11.3"
  secrets_dir   = "secrets"
}

run "name_as_address" {
  command = plan
  variables {
    hosts = [{ address = "192.0.2.1" }, { role = "client", address = "nomad.example" }]
  }
  expect_failures = [var.hosts]
}

run "ipv6_address" {
  command = plan
  variables {
    hosts = [{ address = "192.0.2.1" }, { role = "client", address = "2001:db8::1" }]
  }
  expect_failures = [var.hosts]
}

run "address_twice" {
  command = plan
  variables {
    hosts = [{ address = "192.0.2.1" }, { role = "client", address = "192.0.2.1" }]
  }
  expect_failures = [var.hosts]
}

run "option_as_ssh_host" {
  command = plan
  variables {
    hosts = [{ address = "192.0.2.1" }, { role = "client", address = "192.0.2.2", ssh_host = "-v" }]
  }
  expect_failures = [var.hosts]
}

run "port_out_of_range" {
  command = plan
  variables {
    hosts = [{ address = "192.0.2.1" }, { role = "client", address = "192.0.2.2", ssh_port = 0 }]
  }
  expect_failures = [var.hosts]
}

run "fingerprint_as_host_key" {
  command = plan
  variables {
    hosts = [{ address = "192.0.2.1" }, { role = "client", address = "192.0.2.2", host_key = "SHA256:abc" }]
  }
  expect_failures = [var.hosts]
}

run "quote_in_datacenter" {
  command = plan
  variables {
    hosts = [{ address = "192.0.2.1" }, { role = "client", address = "192.0.2.2", datacenter = "dc\"1" }]
  }
  expect_failures = [var.hosts]
}

run "unknown_role" {
  command = plan
  variables {
    hosts = [{ address = "192.0.2.1", role = "leader" }]
  }
  expect_failures = [var.hosts]
}

run "user_with_a_space" {
  command = plan
  variables {
    ssh_user = "ad min"
  }
  expect_failures = [var.ssh_user]
}

run "key_instead_of_its_file" {
  command = plan
  variables {
    ssh_key_file = "-----BEGIN\n"
  }
  expect_failures = [var.ssh_key_file]
}

run "bastion_with_a_user_in_its_host" {
  command = plan
  variables {
    bastion = { host = "me@gate.example" }
  }
  expect_failures = [var.bastion]
}

run "path_as_version" {
  command = plan
  variables {
    nomad_version = "./bin/nomad"
  }
  expect_failures = [var.nomad_version]
}

run "unknown_timers" {
  command = plan
  variables {
    timers = "slow"
  }
  expect_failures = [var.timers]
}

run "no_secrets_dir" {
  command = plan
  variables {
    secrets_dir = ""
  }
  expect_failures = [var.secrets_dir]
}

run "neither_version_nor_binary" {
  command = plan
  variables {
    nomad_version = null
  }
  expect_failures = [terraform_data.secrets_folder]
}

run "both_version_and_binary" {
  command = plan
  variables {
    nomad_binary = "scripts/install.sh"
  }
  expect_failures = [terraform_data.secrets_folder]
}

run "folder_as_binary" {
  command = plan
  variables {
    nomad_version = null
    nomad_binary  = "scripts"
  }
  expect_failures = [terraform_data.secrets_folder]
}

run "no_client" {
  command = plan
  variables {
    hosts = [{ address = "192.0.2.1" }]
  }
  expect_failures = [terraform_data.secrets_folder]
}

run "no_server" {
  command = plan
  variables {
    hosts = [{ address = "192.0.2.1", role = "client" }]
  }
  expect_failures = [terraform_data.secrets_folder]
}

run "name_twice" {
  command = plan
  variables {
    hosts = [{ address = "192.0.2.1" }, { role = "client", address = "192.0.2.2", name = "s1" }]
  }
  expect_failures = [terraform_data.secrets_folder]
}
