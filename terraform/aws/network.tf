locals {
  network = "10.46.0.0/24"
}

# Not every zone has every type.
data "aws_ec2_instance_type_offerings" "zones" {
  location_type = "availability-zone"

  filter {
    name   = "instance-type"
    values = [local.instance_type]
  }
}

resource "aws_vpc" "cluster" {
  cidr_block = local.network
  tags       = local.tags

  lifecycle {
    precondition {
      condition     = length(data.aws_ec2_instance_type_offerings.zones.locations) > 0
      error_message = "This region has no ${local.instance_type}: set instance_type."
    }
    # Everything else waits for the VPC, or costs nothing.
    precondition {
      condition     = local.vcpus <= local.vcpu_quota
      error_message = "The machines need ${local.vcpus} vCPUs, and the account's quota in this region is ${local.vcpu_quota}. Ask AWS for more (quota ${local.quota_code}), or set instance_type."
    }
  }
}

resource "aws_subnet" "cluster" {
  vpc_id            = aws_vpc.cluster.id
  cidr_block        = local.network
  availability_zone = try(sort(data.aws_ec2_instance_type_offerings.zones.locations)[0], null)
  tags              = local.tags
}

resource "aws_internet_gateway" "cluster" {
  vpc_id = aws_vpc.cluster.id
  tags   = local.tags
}

resource "aws_route_table" "cluster" {
  vpc_id = aws_vpc.cluster.id
  tags   = local.tags

  route {
    cidr_block = "0.0.0.0/0"
    gateway_id = aws_internet_gateway.cluster.id
  }
}

resource "aws_route_table_association" "cluster" {
  subnet_id      = aws_subnet.cluster.id
  route_table_id = aws_route_table.cluster.id
}

resource "aws_security_group" "cluster" {
  name   = local.name
  vpc_id = aws_vpc.cluster.id
  tags   = local.tags

  dynamic "ingress" {
    for_each = { SSH = 22, "Nomad API" = 4646 }

    content {
      description = ingress.key
      protocol    = "tcp"
      from_port   = ingress.value
      to_port     = ingress.value
      cidr_blocks = [var.allowed_cidr]
    }
  }

  ingress {
    description = "Between the machines"
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    self        = true
  }

  egress {
    description = "Packages and releases"
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    cidr_blocks = ["0.0.0.0/0"]
  }
}
