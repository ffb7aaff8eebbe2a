# The variables with their defaults filled in. Here "" means "not set", as it does to the scripts and in the inventory.
locals {
  paths = {
    for name, path in {
      secrets     = var.secrets_dir
      binary      = var.nomad_binary
      key         = var.ssh_key_file
      bastion_key = try(coalesce(var.bastion.key_file, var.ssh_key_file), null)
      known_hosts = var.disposable ? "${var.secrets_dir}/known_hosts" : var.known_hosts
    } : name => path == null || path == "" ? "" : abspath(pathexpand(path))
  }
  nomad_version = trimprefix(trimspace(coalesce(var.nomad_version, " ")), "v")
  sudo          = coalesce(var.sudo, var.ssh_user != "root")

  # Without what a .pub file or ssh-keyscan puts around it.
  host_key = "((?:ssh|ecdsa)-\\S+)[ \\t]+(AAAA\\S+)"

  roles = [for i, h in var.hosts : coalesce(h.role, i < 3 ? "server" : "client")]
  # How many hosts of the same role come before each.
  ranks = [for i, role in local.roles : length([for earlier in slice(local.roles, 0, i) : earlier if earlier == role])]
  hosts = [for i, h in var.hosts : {
    name       = coalesce(h.name, "${substr(local.roles[i], 0, 1)}${local.ranks[i] + 1}")
    role       = local.roles[i]
    datacenter = coalesce(h.datacenter, local.roles[i] == "client" && local.ranks[i] % 3 == 2 ? "dc2" : "dc1")
    address    = h.address
    ssh_host   = coalesce(h.ssh_host, h.address)
    ssh_port   = h.ssh_port
    host_key   = try(join(" ", regex(local.host_key, h.host_key)), "")
  }]
  servers = [for h in local.hosts : h if h.role == "server"]
  clients = [for h in local.hosts : h if h.role == "client"]

  bastion = var.bastion == null ? null : {
    host        = var.bastion.host
    port        = var.bastion.port
    user        = coalesce(var.bastion.user, var.ssh_user)
    key         = local.paths.bastion_key
    host_key    = try(join(" ", regex(local.host_key, var.bastion.host_key)), "")
    known_hosts = local.paths.known_hosts
  }
}
