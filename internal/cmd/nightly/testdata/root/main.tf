# Two "machines" that are files in var.cloud. The tests steer it with other files there.

variable "cloud" { type = string }
variable "nomad_version" { type = string }
variable "nomad_binary" { type = string }
variable "timers" { type = string }
variable "secrets_dir" { type = string }
variable "lifetime_minutes" { type = number }

resource "terraform_data" "first" {
  input = var.cloud

  provisioner "local-exec" {
    working_dir = self.input
    command     = "touch first.machine; echo \"$INPUTS\" >inputs"
    environment = { INPUTS = "${var.nomad_binary} ${var.timers} ${var.lifetime_minutes}" }
  }

  provisioner "local-exec" {
    when        = destroy
    working_dir = self.input
    command     = "touch destroying; while [ -e hold-destroy ]; do sleep 0.05; done; [ ! -e fail-destroy ] && rm first.machine"
  }
}

resource "terraform_data" "step" {
  provisioner "local-exec" {
    working_dir = terraform_data.first.output
    command     = "touch applying; while [ -e hold-apply ]; do sleep 0.05; done; [ ! -e fail-apply ]"
  }
}

resource "terraform_data" "second" {
  depends_on = [terraform_data.step]
  input      = var.cloud

  provisioner "local-exec" {
    working_dir = self.input
    command     = "touch second.machine"
  }

  provisioner "local-exec" {
    when        = destroy
    working_dir = self.input
    command     = "rm second.machine"
  }
}

# Not marked sensitive, so that Terraform itself would print it.
output "inventory" {
  value = jsonencode({ format = 1, note = "for-no-other-eyes" })
}
