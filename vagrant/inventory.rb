require "fileutils"
require "json"

module NomadE2E
  # Keeps inventory.json in step with the cluster's machines. Vagrant handles them one by one or side by side,
  # so each leaves its entry in its own folder, which goes when it is destroyed, and the last one joins them.
  class Inventory
    AGENT = "/opt/nomad-e2e/bin/agent".freeze
    LOCK = Mutex.new

    def initialize(settings)
      @settings = settings
      @path = File.join(settings.state_dir, "inventory.json")
      # The clients that this command has handled. The rest may be down until their turn comes.
      @clients = []
    end

    def add(machine)
      return unless machine.state.id == :running
      return machine.ui.warn("Nomad is not installed: run vagrant provision") unless machine.communicate.test("test -x #{AGENT}")

      node = @settings.node(machine)
      entry = host(node, machine)
      LOCK.synchronize do
        entry_file(machine).write(JSON.generate(entry))
        @clients << node unless node.server?
        FileUtils.rm_f(@path)
        write(machine)
      end
    end

    def remove(machine)
      # The user may have said no.
      return if machine.id

      LOCK.synchronize do
        FileUtils.rm_f(@path)
        next if machines(machine.env).any?

        Installer.new(@settings, machine).remove_secrets
        Dir.rmdir(@settings.state_dir) if Dir.exist?(@settings.state_dir) && Dir.empty?(@settings.state_dir)
      end
    end

    private

    def entry_file(machine)
      machine.data_dir.join("inventory_host.json")
    end

    # The cluster's machines that exist.
    def machines(environment)
      providers = environment.active_machines.to_h
      names = @settings.nodes.map { |node| node.name.to_sym } & providers.keys
      names.map { |name| environment.machine(name, providers[name]) }
    end

    def write(machine)
      ready = machines(machine.env).select { |other| entry_file(other).exist? && other.state.id == :running }
      missing = @settings.nodes - ready.map { |other| @settings.node(other) }
      return machine.ui.detail("Still to come: #{missing.map(&:name).join(", ")}") if missing.any?

      Installer.new(@settings, machine).await(@clients)
      hosts = ready.map { |other| JSON.parse(entry_file(other).read) }
      File.write(@path, "#{JSON.pretty_generate(format: 1, api: api, hosts: hosts)}\n")
      machine.ui.success("The cluster is ready. Its inventory is #{@path}")
    end

    def api
      {
        address: "https://#{@settings.servers.first.address}:4646",
        token_file: "secrets/token",
        ca_cert: "secrets/ca.pem",
        client_cert: "secrets/cli.pem",
        client_key: "secrets/cli-key.pem",
        tls_server_name: "server.global.nomad",
      }
    end

    def host(node, machine)
      ssh = machine.ssh_info or raise Vagrant::Errors::SSHNotReady
      {
        name: node.name,
        role: node.role,
        address: node.address,
        ssh: {
          host: ssh[:host],
          port: ssh[:port].to_i,
          user: ssh[:username],
          key: ssh[:private_key_path].first,
          sudo: true,
          host_key: host_key(machine),
        },
        agent: { start: "#{AGENT} start", stop: "#{AGENT} stop", log: "#{AGENT} log", config_dir: "/opt/nomad-e2e/config" },
      }
    end

    def host_key(machine)
      line = +""
      machine.communicate.execute("cat /etc/ssh/ssh_host_ed25519_key.pub") { |stream, text| line << text if stream == :stdout }
      line.split.first(2).join(" ")
    end
  end
end
