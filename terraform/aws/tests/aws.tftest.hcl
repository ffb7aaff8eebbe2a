# Nothing here reaches AWS. A run that applies must also override the module, which would use SSH.

mock_provider "aws" {
  mock_data "aws_ec2_instance_type_offerings" {
    defaults = { locations = ["zone-c", "zone-b"] }
  }
  mock_data "aws_ec2_instance_type" {
    defaults = { default_vcpus = 2 }
  }
  mock_data "aws_servicequotas_service_quota" {
    defaults = { value = 12 }
  }
}

mock_provider "local" {}

mock_provider "tls" {}

variables {
  allowed_cidr     = "203.0.113.7/32"
  run_id           = "run-7"
  lifetime_minutes = 100
  nomad_version    = "1.11.3"
}

run "arm64" {
  command = plan

  variables {
    architecture = "arm64"
  }

  assert {
    condition     = one(data.aws_ami.debian.filter).values == toset(["debian-12-arm64-*"]) && aws_instance.host[0].instance_type == "c7g.large"
    error_message = "The image and the instance type must both be for arm64."
  }
}

run "refuses_more_vcpus_than_the_quota" {
  command         = plan
  expect_failures = [aws_vpc.cluster]

  override_data {
    target = data.aws_servicequotas_service_quota.vcpus[0]
    values = { value = 5 }
  }
}

run "refuses_a_binary_for_a_newer_glibc" {
  command         = plan
  expect_failures = [var.binary_glibc]

  variables {
    binary_glibc = "2.38"
  }
}

run "refuses_the_whole_internet" {
  command         = plan
  expect_failures = [var.allowed_cidr]

  variables {
    allowed_cidr = "0.0.0.0/0"
  }
}

run "refuses_a_bare_address" {
  command         = plan
  expect_failures = [var.allowed_cidr]

  variables {
    allowed_cidr = "203.0.113.7"
  }
}

run "refuses_an_address_with_a_wider_mask" {
  command         = plan
  expect_failures = [var.allowed_cidr]

  variables {
    allowed_cidr = "203.0.113.7/3"
  }
}

run "refuses_ipv6" {
  command         = plan
  expect_failures = [var.allowed_cidr]

  variables {
    allowed_cidr = "2001:db8::/32"
  }
}

run "refuses_other_mistakes" {
  command         = plan
  expect_failures = [var.run_id, var.lifetime_minutes, var.architecture]

  variables {
    run_id           = "two words"
    lifetime_minutes = 0
    architecture     = "amd64"
  }
}

run "machines" {
  override_module {
    target  = module.nomad
    outputs = { inventory = "{}" }
  }

  assert {
    condition     = one(data.aws_ami.debian.filter).values == toset(["debian-12-amd64-*"]) && aws_subnet.cluster.availability_zone == "zone-b"
    error_message = "The machines must run Debian for x86_64, in a zone that has their type."
  }

  assert {
    condition = toset([
      for rule in aws_security_group.cluster.ingress :
      "${rule.protocol} ${rule.from_port}-${rule.to_port} ${join(",", coalesce(rule.cidr_blocks, []), coalesce(rule.ipv6_cidr_blocks, []), rule.self == true ? ["self"] : [])}"
    ]) == toset(["tcp 22-22 203.0.113.7/32", "tcp 4646-4646 203.0.113.7/32", "-1 0-0 self"])
    error_message = "SSH and the API must be open to allowed_cidr, everything between the machines, and nothing else."
  }

  assert {
    condition     = length(aws_instance.host) == 6 && alltrue([for m in aws_instance.host : m.vpc_security_group_ids == toset([aws_security_group.cluster.id])])
    error_message = "There must be six machines, in our security group alone."
  }

  assert {
    condition = alltrue([
      for tags in concat(aws_instance.host[*].tags, aws_instance.host[*].volume_tags, [
        aws_vpc.cluster.tags, aws_subnet.cluster.tags, aws_internet_gateway.cluster.tags,
        aws_route_table.cluster.tags, aws_security_group.cluster.tags, aws_key_pair.user.tags,
      ]) : tags["nomad-e2e:run"] == "run-7" && tags["nomad-e2e:expires"] == output.expires
    ])
    error_message = "Every resource must be tagged with the run and the expiry."
  }

  assert {
    condition     = timecmp(output.expires, timeadd(timestamp(), "90m")) > 0 && timecmp(output.expires, timeadd(timestamp(), "100m")) <= 0
    error_message = "The expiry must be lifetime_minutes from now."
  }

  assert {
    condition = alltrue([
      for m in aws_instance.host : alltrue([
        m.instance_initiated_shutdown_behavior == "terminate",
        strcontains(yamldecode(m.user_data).write_files[0].content, "OnCalendar=${replace(trimsuffix(output.expires, "Z"), "T", " ")} UTC\n"),
        strcontains(yamldecode(m.user_data).write_files[0].content, "Persistent=true"),
        strcontains(yamldecode(m.user_data).write_files[1].content, "poweroff"),
        contains(yamldecode(m.user_data).runcmd, "systemctl enable --now ${basename(yamldecode(m.user_data).write_files[0].path)}"),
      ])
    ])
    error_message = "A timer that outlasts reboots must power each machine off at the expiry, and that must terminate it."
  }

  assert {
    condition     = alltrue([for m in aws_instance.host : m.metadata_options[0].http_tokens == "required" && m.root_block_device[0].encrypted])
    error_message = "The machines must require IMDSv2, and have encrypted disks."
  }

  assert {
    condition = alltrue([
      for i, m in aws_instance.host : startswith(m.user_data, "#cloud-config\n") && yamldecode(m.user_data).ssh_keys == {
        ed25519_private = tls_private_key.host[i].private_key_openssh
        ed25519_public  = local.hosts[i].host_key
      }
    ]) && length(distinct(local.hosts[*].host_key)) == 6
    error_message = "Each machine must get a host key of its own, and the module must check that one."
  }

  assert {
    condition = alltrue([
      aws_key_pair.user.public_key == tls_private_key.user.public_key_openssh,
      local_sensitive_file.user_key.content == tls_private_key.user.private_key_openssh,
      local_sensitive_file.user_key.file_permission == "0600",
    ])
    error_message = "The user's key must be the fresh one, in a private file."
  }
}

run "a_second_apply_keeps_the_expiry" {
  override_module {
    target  = module.nomad
    outputs = { inventory = "{}" }
  }

  variables {
    lifetime_minutes = 500
  }

  assert {
    condition     = output.expires == run.machines.expires
    error_message = "The tags would promise a later expiry than the machines' timers have."
  }
}
