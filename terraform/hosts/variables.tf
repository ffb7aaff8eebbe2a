# ../modules/nomad/variables.tf has the details, the checks, and the defaults that null stands for.

variable "hosts" {
  description = "The hosts. By default the first three are servers, and the rest clients."
  type = list(object({
    address    = string
    ssh_host   = optional(string)
    ssh_port   = optional(number)
    host_key   = optional(string)
    name       = optional(string)
    role       = optional(string)
    datacenter = optional(string)
  }))
}

variable "ssh_user" {
  description = "Who logs in: root, or a user whose sudo asks for no password."
  type        = string
}

variable "bastion" {
  description = "A host to reach the others through."
  type = object({
    host     = string
    port     = optional(number)
    user     = optional(string)
    key_file = optional(string)
    host_key = optional(string)
  })
  default = null
}

variable "ssh_key_file" {
  description = "The file of the user's private key. Unset: the SSH agent."
  type        = string
  default     = null
}

variable "sudo" {
  description = "Whether to use sudo. Unset: unless the user is root."
  type        = bool
  default     = null
}

variable "known_hosts" {
  description = "Where to look up a host that has no host_key. Unset: ~/.ssh/known_hosts."
  type        = string
  default     = null
}

variable "nomad_version" {
  description = "A release for each host to download. Set this or nomad_binary."
  type        = string
  default     = null
}

variable "nomad_binary" {
  description = "A local file to install. Set this or nomad_version."
  type        = string
  default     = null
}

variable "releases_url" {
  description = "A mirror of HashiCorp's releases."
  type        = string
  default     = null
}

variable "docker" {
  description = "Whether clients get Docker."
  type        = bool
  default     = null
}

variable "timers" {
  description = "\"stock\" (the default) or \"fast\"."
  type        = string
  default     = null
}

variable "secrets_dir" {
  description = "A local folder for the CA, the certificates and the token."
  type        = string
  default     = "secrets"
}
