# A Nomad cluster for nomad-e2e, and a machine to develop on. See docs/vagrant.md.
Vagrant.require_version ">= 2.3.4"

require_relative "vagrant/settings"
require_relative "vagrant/installer"
require_relative "vagrant/inventory"

settings = NomadE2E::Settings.new
inventory = NomadE2E::Inventory.new(settings)

hardware = lambda do |machine, cpus:, memory:|
  machine.trigger.before :up, name: "check the box" do |trigger|
    trigger.ruby { |_, vm| settings.check_box(vm) }
  end
  machine.vm.provider :virtualbox do |virtualbox, override|
    settings.choose_box(override.vm, :virtualbox)
    virtualbox.cpus = cpus
    virtualbox.memory = memory
  end
  machine.vm.provider :libvirt do |libvirt, override|
    settings.choose_box(override.vm, :libvirt)
    libvirt.cpus = cpus
    libvirt.memory = memory
    # In GB. A cloud image comes with a small disk, and grows into a larger one.
    libvirt.machine_virtual_size = 40
    # A user's own session, which is Fedora's default, cannot make networks.
    libvirt.qemu_use_session = false
  end
end

Vagrant.configure("2") do |config|
  settings.choose_box(config.vm, nil)
  config.vm.box_check_update = false
  config.vm.synced_folder ".", "/vagrant", disabled: true
  # systemd waits 90 s for a task that ignores SIGTERM. If Vagrant gives up first, a reload on libvirt hangs.
  config.vm.graceful_halt_timeout = 180

  settings.nodes.each do |node|
    config.vm.define node.name do |machine|
      hardware.call(machine, cpus: 2, memory: node.server? ? 1024 : 2048)
      machine.vm.hostname = node.name
      machine.vm.network :private_network, ip: node.address
      machine.vm.provision :nomad_e2e, settings: settings

      machine.trigger.before :up, :reload, :provision, name: "check the release" do |trigger|
        trigger.ruby { settings.check_release }
      end
      machine.trigger.after :up, :reload, :provision, :resume, name: "update the inventory" do |trigger|
        trigger.ruby { |_, vm| inventory.add(vm) }
      end
      machine.trigger.after :destroy, name: "remove the inventory" do |trigger|
        trigger.ruby { |_, vm| inventory.remove(vm) }
      end
    end
  end

  config.vm.define "dev", autostart: false do |machine|
    hardware.call(machine, cpus: 4, memory: 8192)
    machine.vm.hostname = "dev"
    # Copies, so that neither side gets the other's programs. What is excluded also survives a sync.
    machine.vm.synced_folder ".", "/home/vagrant/nomad-e2e", type: "rsync", rsync__exclude: %w[/.tools /dist /results]
    if settings.nomad_checkout
      machine.vm.synced_folder settings.nomad_checkout, "/home/vagrant/nomad", type: "rsync", rsync__exclude: %w[/bin /pkg node_modules]
    end
    machine.vm.provision :shell, path: "vagrant/dev.sh", args: ["/home/vagrant/nomad-e2e"]
  end
end
