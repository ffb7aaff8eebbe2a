require "shellwords"
require "vagrant/util/line_buffer"
require "vagrant/util/subprocess"

module NomadE2E
  # Runs the scripts of the Terraform module for one machine.
  class Installer
    SCRIPTS = File.join(ROOT, "terraform/modules/nomad/scripts")
    # libvirt provisions machines side by side, in threads.
    SECRETS_LOCK = Mutex.new

    def initialize(settings, machine)
      @settings = settings
      @machine = machine
      @node = settings.node(machine)
    end

    def install
      secrets_script
      secrets = ["ca.pem", "#{@node.role}.pem", "#{@node.role}-key.pem"]
      secrets << "gossip.key" if @node.server?
      with_secrets(secrets) do |folder|
        binary = "#{folder}/nomad" if @settings.binary
        @machine.communicate.upload(@settings.binary, binary) if binary
        install_script(folder, %w[prepare start],
                       NODE_NAME: @node.name, ROLE: @node.role, ADDRESS: @node.address, DATACENTER: @node.datacenter,
                       TIMERS: @settings.timers, NOMAD_VERSION: @settings.version, NOMAD_BINARY: binary)
      end
    end

    # Waits for a leader, for the token to work, and for these clients to be ready.
    def await(clients)
      with_secrets(%w[ca.pem cli.pem cli-key.pem token]) do |folder|
        install_script(folder, %w[await], CLIENTS: clients.map(&:name).join(" "))
      end
    end

    def remove_secrets
      secrets_script("--remove")
    end

    private

    def secrets_script(*flags)
      result = SECRETS_LOCK.synchronize do
        Vagrant::Util::Subprocess.execute("sh", File.join(SCRIPTS, "secrets.sh"), *flags, @settings.secrets_dir)
      end
      raise Error, result.stderr unless result.exit_code.zero?
    end

    # Yields a private folder on the machine, which holds install.sh and the secrets until the block ends.
    def with_secrets(names)
      ssh = @machine.communicate
      folder = +""
      # Not in /tmp, which may be too small a tmpfs for the binary.
      ssh.execute("mktemp -d -p /var/tmp") { |stream, text| folder << text if stream == :stdout }
      folder.strip!
      begin
        ssh.upload(File.join(SCRIPTS, "install.sh"), "#{folder}/")
        names.each { |name| ssh.upload(File.join(@settings.secrets_dir, name), "#{folder}/") }
        yield folder
      ensure
        ssh.execute("rm -rf #{folder.shellescape}", error_check: false)
      end
    end

    def install_script(folder, steps, variables)
      variables = variables.compact.merge(SECRETS: folder, SERVERS: @settings.servers.map(&:address).join(" "))
      command = ["env", *variables.map { |name, value| "#{name}=#{value}" }, "sh", "#{folder}/install.sh", *steps]
      lines = Vagrant::Util::LineBuffer.new { |line| @machine.ui.detail(line) }
      # Vagrant feeds its commands to the shell's standard input, which the script must not eat.
      status = @machine.communicate.sudo("#{command.shelljoin} </dev/null 2>&1", error_check: false) { |_, text| lines << text }
      lines.close
      raise Error, "install.sh #{steps.join(" ")} failed on #{@node.name}: its reason is above" unless status.zero?
    end
  end

  # The file provisioner will not do: it wants its sources to exist for every command, and the secrets come and go.
  class Plugin < Vagrant.plugin("2")
    name "nomad-e2e"

    config(:nomad_e2e, :provisioner) do
      Class.new(Vagrant.plugin("2", :config)) { attr_accessor :settings }
    end

    provisioner(:nomad_e2e) do
      Class.new(Vagrant.plugin("2", :provisioner)) do
        def provision
          Installer.new(config.settings, machine).install
        end
      end
    end
  end
end
