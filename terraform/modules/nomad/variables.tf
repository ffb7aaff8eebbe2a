variable "hosts" {
  description = "Linux hosts. By default the first three are the servers s1..s3, and the rest the clients c1.. in dc1, dc1, dc2, repeating."
  type = list(object({
    address    = string           # IPv4, at which the other hosts reach it
    ssh_host   = optional(string) # default: address
    ssh_port   = optional(number, 22)
    host_key   = optional(string) # "ssh-ed25519 AAAA..."; default: the one in known_hosts
    name       = optional(string)
    role       = optional(string) # "server" or "client"
    datacenter = optional(string)
  }))
  nullable = false

  validation {
    condition     = alltrue([for h in var.hosts : try(cidrhost("${h.address}/32", 0) == h.address && !strcontains(h.address, ":"), false)])
    error_message = "Each host's address must be an IPv4 address, such as 10.0.0.11. A name belongs in ssh_host."
  }
  validation {
    condition     = length(distinct(var.hosts[*].address)) == length(var.hosts)
    error_message = "Two hosts have the same address."
  }
  validation {
    condition     = alltrue([for h in var.hosts : can(regex("^\\w[\\w.-]*$", coalesce(h.ssh_host, "unset")))])
    error_message = "Each ssh_host must be a host name or an IPv4 address, with no user or port."
  }
  validation {
    condition     = alltrue([for h in var.hosts : h.ssh_port >= 1 && h.ssh_port <= 65535 && floor(h.ssh_port) == h.ssh_port])
    error_message = "Each ssh_port must be a whole number from 1 to 65535."
  }
  validation {
    condition     = alltrue([for h in var.hosts : length(regexall("(?:ssh|ecdsa)-\\S+[ \\t]+AAAA", coalesce(h.host_key, "ssh-unset AAAA"))) == 1])
    error_message = "Each host_key must be one public key, as in the host's /etc/ssh/ssh_host_ed25519_key.pub."
  }
  validation {
    condition     = alltrue([for h in var.hosts : contains(["server", "client"], coalesce(h.role, "client"))])
    error_message = "Each role must be \"server\" or \"client\"."
  }
  validation {
    condition     = alltrue([for h in var.hosts : alltrue([for word in compact([h.name, h.datacenter]) : can(regex("^[A-Za-z0-9][\\w-]*$", word))])])
    error_message = "Names and datacenters must be letters, digits, - and _, starting with a letter or a digit."
  }
}

variable "ssh_user" {
  description = "Who logs in to the hosts."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^\\w[\\w.@-]*$", var.ssh_user))
    error_message = "ssh_user must be a user's name, such as admin."
  }
}

variable "ssh_key_file" {
  description = "The file of that user's private key, with no passphrase. Unset: the SSH agent."
  type        = string
  default     = null

  validation {
    condition     = !strcontains(coalesce(var.ssh_key_file, "unset"), "\n")
    error_message = "ssh_key_file must be the path of a file, not the key itself."
  }
}

variable "sudo" {
  description = "Whether the user becomes root with sudo, which must ask for no password. Unset: unless the user is root."
  type        = bool
  default     = null
}

variable "bastion" {
  description = "A host to reach the others through. Its user and key_file default to ssh_user and ssh_key_file."
  type = object({
    host     = string
    port     = optional(number, 22)
    user     = optional(string)
    key_file = optional(string)
    host_key = optional(string)
  })
  default = null

  validation {
    condition = var.bastion == null ? true : (
      can(regex("^\\w[\\w.-]*$", var.bastion.host)) && can(regex("^\\w[\\w.@-]*$", coalesce(var.bastion.user, "unset"))) &&
      var.bastion.port >= 1 && var.bastion.port <= 65535 && floor(var.bastion.port) == var.bastion.port
    )
    error_message = "The bastion's host must be a host name or an IPv4 address, its port from 1 to 65535, and its user a user's name."
  }
  validation {
    condition     = length(regexall("(?:ssh|ecdsa)-\\S+[ \\t]+AAAA", try(coalesce(var.bastion.host_key), "ssh-unset AAAA"))) == 1
    error_message = "The bastion's host_key must be one public key, as in its /etc/ssh/ssh_host_ed25519_key.pub."
  }
}

variable "known_hosts" {
  description = "Where to look up a host that has no host_key. One that is not there is refused."
  type        = string
  default     = "~/.ssh/known_hosts"
  nullable    = false
}

variable "disposable" {
  description = "The hosts are made and destroyed with the cluster: wait up to five minutes for SSH, trust a host that has no host_key on first use, and uninstall nothing."
  type        = bool
  default     = false
  nullable    = false
}

variable "nomad_version" {
  description = "A release for each host to download. Set this or nomad_binary."
  type        = string
  default     = null

  validation {
    condition     = can(regex("^\\s*v?\\d+\\.\\d+\\.\\d+([-+][A-Za-z0-9.+-]+)?\\s*$", coalesce(var.nomad_version, "0.0.0")))
    error_message = "nomad_version must be a version such as 1.11.3. A path belongs in nomad_binary."
  }
}

variable "nomad_binary" {
  description = "A local file to install, built for the hosts' system. Set this or nomad_version."
  type        = string
  default     = null
}

variable "releases_url" {
  description = "The site, or a mirror of it, that nomad_version comes from."
  type        = string
  default     = "https://releases.hashicorp.com"
  nullable    = false

  validation {
    condition     = can(regex("^https?://\\S+$", var.releases_url))
    error_message = "releases_url must start with https:// or http://."
  }
}

variable "docker" {
  description = "Whether clients get Docker, its driver and the CNI plugins."
  type        = bool
  default     = false
  nullable    = false
}

variable "timers" {
  description = "\"stock\" for Nomad's own heartbeat and Raft settings, or \"fast\"."
  type        = string
  default     = "stock"
  nullable    = false

  validation {
    condition     = contains(["stock", "fast"], var.timers)
    error_message = "timers must be \"stock\" or \"fast\"."
  }
}

variable "secrets_dir" {
  description = "A local folder for the CA, the certificates and the token. Destroy removes the files that apply made there."
  type        = string
  nullable    = false

  validation {
    condition     = trimspace(var.secrets_dir) != ""
    error_message = "secrets_dir must be the path of a folder."
  }
}
