# A new account may run fewer vCPUs than the cluster has, which would otherwise show only once some machines are up.

locals {
  # Running On-Demand Standard (A, C, D, H, I, M, R, T, Z) instances.
  quota_code = "L-1216C47A"
  vcpus      = local.machines * data.aws_ec2_instance_type.host.default_vcpus
  vcpu_quota = coalesce(var.vcpu_quota, one(data.aws_servicequotas_service_quota.vcpus[*].value))
}

data "aws_ec2_instance_type" "host" {
  instance_type = local.instance_type
}

data "aws_servicequotas_service_quota" "vcpus" {
  count = var.vcpu_quota == null ? 1 : 0

  service_code = "ec2"
  quota_code   = local.quota_code
}
