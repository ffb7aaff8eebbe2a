variable "allowed_cidr" {
  description = "The only addresses that may reach SSH and Nomad's API, such as 203.0.113.7/32."
  type        = string
  nullable    = false

  validation {
    condition     = can(cidrnetmask(var.allowed_cidr)) && try(cidrsubnet(var.allowed_cidr, 0, 0), "") == var.allowed_cidr
    error_message = "allowed_cidr must be an IPv4 network, such as 203.0.113.7/32 or 203.0.113.0/24."
  }

  validation {
    condition     = !endswith(var.allowed_cidr, "/0")
    error_message = "allowed_cidr must not be the whole internet."
  }
}

variable "run_id" {
  description = "Names this run in every resource's tags."
  type        = string
  default     = "manual"
  nullable    = false

  validation {
    condition     = can(regex("^[A-Za-z0-9._-]{1,64}$", var.run_id))
    error_message = "run_id must be 1 to 64 letters, digits, dots, dashes and underscores."
  }
}

variable "lifetime_minutes" {
  description = "How long after the first apply the machines terminate themselves."
  type        = number
  default     = 125
  nullable    = false

  validation {
    condition     = var.lifetime_minutes >= 15 && var.lifetime_minutes <= 1440
    error_message = "lifetime_minutes must be from 15 to 1440."
  }
}

variable "architecture" {
  description = "The machines' processor, which a nomad_binary must match."
  type        = string
  default     = "x86_64"
  nullable    = false

  validation {
    condition     = contains(["x86_64", "arm64"], var.architecture)
    error_message = "architecture must be x86_64 or arm64."
  }
}

variable "instance_type" {
  description = "By default c6i.large, or c7g.large for arm64."
  type        = string
  default     = null
}

variable "nomad_version" {
  description = "The release that the hosts download. Give this or nomad_binary."
  type        = string
  default     = null
}

variable "nomad_binary" {
  description = "The path of a Linux build to install. Give this or nomad_version."
  type        = string
  default     = null
}

variable "timers" {
  description = "stock, or fast for short heartbeats."
  type        = string
  default     = "stock"
}

variable "docker" {
  description = "Whether the clients get Docker."
  type        = bool
  default     = false
}

variable "secrets_dir" {
  description = "A local folder for the SSH key, the certificates and the token."
  type        = string
  default     = "secrets"
  nullable    = false
}

variable "binary_glibc" {
  description = "The version of the C library that nomad_binary needs, such as 2.34. The nightly reads it from the binary."
  type        = string
  default     = ""
  nullable    = false

  validation {
    condition     = var.binary_glibc == "" || try(tonumber(split(".", var.binary_glibc)[1]) <= 36, false)
    error_message = "The binary needs glibc ${var.binary_glibc}, and the machines' Debian 12 has 2.36. Build it on Debian 12 or Ubuntu 22.04."
  }
}

variable "vcpu_quota" {
  description = "How many vCPUs the account may run of this instance type. By default AWS is asked, for the standard types."
  type        = number
  default     = null
}
