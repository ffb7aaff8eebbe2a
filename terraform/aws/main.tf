# Makes short-lived machines on AWS, and installs Nomad on them. docs/nightly.md describes it.

terraform {
  required_version = ">= 1.9"

  required_providers {
    aws   = { source = "hashicorp/aws", version = "~> 6.46" }
    local = { source = "hashicorp/local", version = "~> 2.5" }
    tls   = { source = "hashicorp/tls", version = "~> 4.1" }
  }
}

# The region and the credentials come from AWS_REGION, AWS_PROFILE and the like.
provider "aws" {}

# The first apply fixes the expiry, and a second does not put it off.
resource "terraform_data" "expiry" {
  input = timeadd(plantimestamp(), "${var.lifetime_minutes}m")

  lifecycle {
    ignore_changes = [input]
  }
}

locals {
  name = "nomad-e2e-${var.run_id}"
  tags = {
    Name                = local.name
    "nomad-e2e:run"     = var.run_id
    "nomad-e2e:expires" = terraform_data.expiry.output
  }
  hosts = [for i, machine in aws_instance.host : {
    address  = machine.private_ip
    ssh_host = machine.public_ip
    host_key = trimspace(tls_private_key.host[i].public_key_openssh)
  }]
}

module "nomad" {
  source = "../modules/nomad"
  # SSH needs the route.
  depends_on = [aws_route_table_association.cluster]

  hosts        = local.hosts
  ssh_user     = "admin"
  ssh_key_file = local_sensitive_file.user_key.filename
  sudo         = true
  # Destroy must not depend on reaching machines that may have expired.
  disposable = true

  nomad_version = var.nomad_version
  nomad_binary  = var.nomad_binary
  timers        = var.timers
  docker        = var.docker
  secrets_dir   = var.secrets_dir
}

output "inventory" {
  description = "The text of the file for nomad-e2e run --inventory."
  value       = module.nomad.inventory
  sensitive   = true
}

output "expires" {
  description = "When the machines terminate themselves."
  value       = terraform_data.expiry.output
}
