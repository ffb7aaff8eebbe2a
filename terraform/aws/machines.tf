locals {
  # The module makes three servers and three clients of them.
  machines = 6
  # A burstable type would stall once its credit is spent, and nodes would miss heartbeats.
  instance_type = coalesce(var.instance_type, { x86_64 = "c6i.large", arm64 = "c7g.large" }[var.architecture])
}

data "aws_ami" "debian" {
  owners      = ["136693071363"] # Debian's own account
  most_recent = true

  filter {
    name   = "name"
    values = ["debian-12-${ { x86_64 = "amd64", arm64 = "arm64" }[var.architecture]}-*"]
  }
}

resource "tls_private_key" "user" {
  algorithm = "ED25519"
}

resource "local_sensitive_file" "user_key" {
  filename             = "${abspath(pathexpand(var.secrets_dir))}/ssh-key"
  content              = tls_private_key.user.private_key_openssh
  file_permission      = "0600"
  directory_permission = "0700"
}

resource "aws_key_pair" "user" {
  key_name_prefix = "${local.name}-"
  public_key      = tls_private_key.user.public_key_openssh
  tags            = local.tags
}

# Made here, so that even the first connection can be checked.
resource "tls_private_key" "host" {
  count     = local.machines
  algorithm = "ED25519"
}

resource "aws_instance" "host" {
  count = local.machines

  ami                         = data.aws_ami.debian.id
  instance_type               = local.instance_type
  key_name                    = aws_key_pair.user.key_name
  subnet_id                   = aws_subnet.cluster.id
  vpc_security_group_ids      = [aws_security_group.cluster.id]
  associate_public_ip_address = true
  tags                        = local.tags
  volume_tags                 = local.tags

  instance_initiated_shutdown_behavior = "terminate"

  user_data = templatefile("${path.module}/cloud-init.yaml.tftpl", {
    private_key = tls_private_key.host[count.index].private_key_openssh
    public_key  = trimspace(tls_private_key.host[count.index].public_key_openssh)
    expires     = formatdate("YYYY-MM-DD hh:mm:ss", terraform_data.expiry.output)
  })

  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = 1
  }

  root_block_device {
    volume_type           = "gp3"
    volume_size           = 20
    encrypted             = true
    delete_on_termination = true
  }

  # A gateway cannot be detached while a machine has a public address.
  depends_on = [aws_internet_gateway.cluster]

  lifecycle {
    ignore_changes = [ami] # a newer image must not replace a running cluster
  }
}
