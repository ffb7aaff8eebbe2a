# Installs a Nomad cluster, with mTLS and ACLs, on hosts that have SSH.
#
# Terraform runs no destroy provisioner of a resource whose creation failed. So the two resources that
# clean up change nothing when they are created, and all that can fail halfway comes after them.
#
# Every value reaches the scripts in the environment, and no secret passes through Terraform.

terraform {
  required_version = ">= 1.5"
}

locals {
  remote = ["sh", "${path.module}/scripts/remote.sh"]

  # By name. The precondition below reports a name that is there twice.
  named = { for name, hosts in { for h in local.hosts : h.name => h... } : name => hosts[0] }

  access = { for name, h in local.named : name => {
    SSH_HOST         = h.ssh_host
    SSH_PORT         = h.ssh_port
    SSH_USER         = var.ssh_user
    SSH_KEY          = local.paths.key
    SSH_HOST_KEY     = h.host_key
    BASTION_HOST     = try(local.bastion.host, "")
    BASTION_PORT     = try(local.bastion.port, "")
    BASTION_USER     = try(local.bastion.user, "")
    BASTION_KEY      = try(local.bastion.key, "")
    BASTION_HOST_KEY = try(local.bastion.host_key, "")
    KNOWN_HOSTS      = local.paths.known_hosts
    SUDO             = local.sudo
    NEW_HOSTS        = var.disposable
  } }

  settings = { for name, h in local.named : name => {
    NODE_NAME     = name
    ROLE          = h.role
    ADDRESS       = h.address
    DATACENTER    = h.datacenter
    SERVERS       = join(" ", local.servers[*].address)
    CLIENTS       = ""
    SECRETS       = local.paths.secrets
    NOMAD_VERSION = local.nomad_version
    NOMAD_BINARY  = local.paths.binary
    RELEASES_URL  = var.releases_url
    TIMERS        = var.timers
    DOCKER        = var.docker
  } }

  environment = { for name, h in local.named : name => merge(local.access[name], local.settings[name]) }

  # Any change makes the whole cluster anew: an older release cannot read a newer one's data,
  # and Raft does not survive the loss of most of its servers.
  revision = sha256(jsonencode([
    local.settings,
    [for h in local.hosts : [h.ssh_host, h.ssh_port]],
    try(filesha256(local.paths.binary), ""),
    filesha256("${path.module}/scripts/install.sh"),
  ]))
}

resource "terraform_data" "secrets_folder" {
  triggers_replace = local.paths.secrets

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["sh", "${path.module}/scripts/secrets.sh", "--remove"]
    command     = self.triggers_replace
  }

  # Everything else comes after this resource. Unlike a variable's validation, these do not stand in the way of destroy.
  lifecycle {
    precondition {
      condition     = (local.nomad_version == "") != (local.paths.binary == "")
      error_message = "Set exactly one of nomad_version and nomad_binary."
    }
    precondition {
      condition     = local.paths.binary == "" || try(fileexists(local.paths.binary), false)
      error_message = "nomad_binary must be a file, and ${local.paths.binary} is not."
    }
    precondition {
      condition     = length(local.servers) > 0 && length(local.clients) > 0
      error_message = "A cluster needs a server and a client. The first three hosts are servers unless they have a role."
    }
    precondition {
      condition     = length(local.named) == length(local.hosts)
      error_message = "Two hosts have the same name, among ${join(", ", local.hosts[*].name)}."
    }
  }
}

resource "terraform_data" "secrets" {
  triggers_replace = [terraform_data.secrets_folder.id, local.revision]

  provisioner "local-exec" {
    interpreter = ["sh", "${path.module}/scripts/secrets.sh"]
    command     = local.paths.secrets
  }
}

# A host that was never reached is tainted, and so does not hold destroy up.
resource "terraform_data" "host" {
  for_each         = local.named
  triggers_replace = [each.value.ssh_host, each.value.ssh_port]
  input            = local.access[each.key]
  depends_on       = [terraform_data.secrets]

  provisioner "local-exec" {
    interpreter = local.remote
    command     = "check"
    environment = self.input
  }

  provisioner "local-exec" {
    when        = destroy
    interpreter = ["sh", "${path.module}/scripts/remote.sh"]
    command     = self.input.NEW_HOSTS ? "leave" : "remove"
    environment = self.input
  }
}

resource "terraform_data" "installed" {
  for_each         = local.named
  triggers_replace = [terraform_data.secrets.id, [for host in terraform_data.host : host.id]]

  provisioner "local-exec" {
    interpreter = local.remote
    command     = "reset prepare"
    environment = local.environment[each.key]
  }
}

resource "terraform_data" "server" {
  for_each         = toset(local.servers[*].name)
  triggers_replace = terraform_data.installed[each.key].id
  # No agent starts while one of the last cluster may still run.
  depends_on = [terraform_data.installed]

  provisioner "local-exec" {
    interpreter = local.remote
    command     = "start"
    environment = local.environment[each.key]
  }
}

resource "terraform_data" "leader" {
  triggers_replace = [for server in terraform_data.server : server.id]

  provisioner "local-exec" {
    interpreter = local.remote
    command     = "await"
    environment = local.environment[local.servers[0].name]
  }
}

resource "terraform_data" "client" {
  for_each         = toset(local.clients[*].name)
  triggers_replace = [terraform_data.installed[each.key].id, terraform_data.leader.id]

  provisioner "local-exec" {
    interpreter = local.remote
    command     = "start"
    environment = local.environment[each.key]
  }
}

resource "terraform_data" "ready" {
  triggers_replace = [for client in terraform_data.client : client.id]

  provisioner "local-exec" {
    interpreter = local.remote
    command     = "await"
    environment = merge(local.environment[local.servers[0].name], { CLIENTS = join(" ", local.clients[*].name) })
  }
}
