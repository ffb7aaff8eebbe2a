output "inventory" {
  description = "The JSON text for nomad-e2e's --inventory. It names the secrets' files, and holds none."
  depends_on  = [terraform_data.ready]
  value = jsonencode({
    format = 1
    api = {
      address         = try("https://${local.servers[0].ssh_host}:4646", "")
      token_file      = "${local.paths.secrets}/token"
      ca_cert         = "${local.paths.secrets}/ca.pem"
      client_cert     = "${local.paths.secrets}/cli.pem"
      client_key      = "${local.paths.secrets}/cli-key.pem"
      tls_server_name = "server.global.nomad"
    }
    hosts = [for h in local.hosts : {
      name    = h.name
      role    = h.role
      address = h.address
      ssh = {
        host        = h.ssh_host
        port        = h.ssh_port
        user        = var.ssh_user
        key         = local.paths.key
        sudo        = local.sudo
        host_key    = h.host_key
        known_hosts = local.paths.known_hosts
        bastion     = local.bastion
      }
      agent = {
        start      = "/opt/nomad-e2e/bin/agent start"
        stop       = "/opt/nomad-e2e/bin/agent stop"
        log        = "/opt/nomad-e2e/bin/agent log"
        config_dir = "/opt/nomad-e2e/config"
      }
    }]
  })
}
