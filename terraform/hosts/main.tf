# A cluster on hosts that you already have. Copy terraform.tfvars.example to terraform.tfvars, and apply.

terraform {
  required_version = ">= 1.5"
}

module "nomad" {
  source = "../modules/nomad"

  hosts         = var.hosts
  ssh_user      = var.ssh_user
  ssh_key_file  = var.ssh_key_file
  sudo          = var.sudo
  bastion       = var.bastion
  known_hosts   = var.known_hosts
  nomad_version = var.nomad_version
  nomad_binary  = var.nomad_binary
  releases_url  = var.releases_url
  docker        = var.docker
  timers        = var.timers
  secrets_dir   = var.secrets_dir
}

output "inventory" {
  description = "The JSON text for nomad-e2e's --inventory."
  value       = module.nomad.inventory
}
