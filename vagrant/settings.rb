module NomadE2E
  ROOT = File.expand_path("..", __dir__)

  # Vagrant prints this kind of error as it is, with no backtrace.
  class Error < Vagrant::Errors::VagrantError
    attr_reader :error_message

    def initialize(message)
      @error_message = message
      super()
    end
  end

  Node = Struct.new(:name, :role, :address, :datacenter) do
    def server?
      role == "server"
    end
  end

  # What the environment asks for.
  class Settings
    # VirtualBox allows private networks only within 192.168.56.0/21.
    NETWORK = "192.168.58".freeze
    DATACENTERS = %w[dc1 dc1 dc2].freeze
    DEFAULT_RELEASE = "1.11.3".freeze
    VERSION = /\Av?(\d+\.\d+\.\d+(?:[-+][A-Za-z0-9.+-]+)?)\z/

    # Exactly one of version and binary is set.
    attr_reader :servers, :clients, :version, :binary, :timers, :nomad_checkout

    def initialize
      @vagrant_dir = File.expand_path(variable("VAGRANT_DOTFILE_PATH") || ".vagrant", ROOT)
      @servers = (1..count("NOMAD_E2E_VAGRANT_SERVERS", "s", 1..9)).map do |n|
        Node.new("s#{n}", "server", "#{NETWORK}.#{10 + n}", "dc1")
      end
      @clients = (1..count("NOMAD_E2E_VAGRANT_CLIENTS", "c", 2..99)).zip(DATACENTERS.cycle).map do |n, datacenter|
        Node.new("c#{n}", "client", "#{NETWORK}.#{20 + n}", datacenter)
      end

      release = variable("NOMAD_E2E_RELEASE") || DEFAULT_RELEASE
      @version = release[VERSION, 1]
      @binary = File.expand_path(release) unless @version

      @timers = variable("NOMAD_E2E_TIMERS") || "stock"
      raise Error, "NOMAD_E2E_TIMERS must be stock or fast, not #{@timers.inspect}" unless %w[stock fast].include?(@timers)

      @box = variable("NOMAD_E2E_VAGRANT_BOX")
      @box_url = variable("NOMAD_E2E_VAGRANT_BOX_URL")
      @box_sha256 = variable("NOMAD_E2E_VAGRANT_BOX_SHA256")&.downcase
      if (@box_url || @box_sha256) && !(@box_url && @box_sha256&.match?(/\A\h{64}\z/))
        raise Error, "NOMAD_E2E_VAGRANT_BOX_URL and NOMAD_E2E_VAGRANT_BOX_SHA256, of 64 hexadecimal digits, go together"
      end

      @nomad_checkout = folder("NOMAD_E2E_VAGRANT_CHECKOUT")
    end

    # Takes the box that the user has named, or else the one that scripts/build-box makes for the provider.
    def choose_box(machine, provider)
      return machine.box = @box if @box && !@box_url

      url, sha256 = @box_url ? [@box_url, @box_sha256] : [built_box(provider), built_sha256(provider)]
      # Vagrant keeps a box by its name and never reads it again, so the name has its hash.
      machine.box = "#{@box || 'nomad-e2e'}-#{sha256 ? sha256[0, 12] : 'unbuilt'}"
      machine.box_url = url
      return unless sha256

      machine.box_download_checksum_type = "sha256"
      machine.box_download_checksum = sha256
    end

    def check_box(machine)
      return if machine.id || @box || @box_url || built_sha256(machine.provider_name)

      raise Error, "There is no box for #{machine.provider_name}: run make vagrant-box PROVIDER=#{machine.provider_name}, " \
                   "or set NOMAD_E2E_VAGRANT_BOX_URL and NOMAD_E2E_VAGRANT_BOX_SHA256"
    end

    def nodes
      servers + clients
    end

    def node(machine)
      nodes.find { |node| node.name == machine.name.to_s }
    end

    def state_dir
      File.join(@vagrant_dir, "nomad-e2e")
    end

    def secrets_dir
      File.join(state_dir, "secrets")
    end

    # Not part of loading, so that a binary that is gone, or yet to be built on dev, stops no other command.
    def check_release
      return unless binary
      unless File.file?(binary) && File.readable?(binary)
        raise Error, "NOMAD_E2E_RELEASE is neither a version, such as #{DEFAULT_RELEASE}, nor a readable file: #{binary}"
      end
      return if File.binread(binary, 4) == "\x7fELF".b

      raise Error, "NOMAD_E2E_RELEASE is not a Linux program: #{binary}. Build it on the machine dev."
    end

    private

    def built_box(provider)
      File.join(ROOT, ".tools/boxes/#{provider}.box")
    end

    def built_sha256(provider)
      path = "#{built_box(provider)}.sha256"
      File.read(path).strip if File.exist?(path)
    end

    def variable(name)
      value = ENV[name].to_s.strip
      value unless value.empty?
    end

    def folder(name)
      return unless variable(name)

      path = File.expand_path(variable(name))
      File.directory?(path) ? path : raise(Error, "#{name} is not a folder: #{path}")
    end

    # Machines that exist stay defined without the variable, or "vagrant destroy" would miss them.
    def count(name, prefix, allowed)
      existing = Dir.glob("machines/#{prefix}[0-9]*/*/id", base: @vagrant_dir).map { |path| path[/\d+/].to_i }.max || 0
      text = variable(name)
      return [allowed.min, existing].max unless text

      unless text.match?(/\A\d+\z/) && allowed.cover?(text.to_i)
        raise Error, "#{name} must be a number from #{allowed.min} to #{allowed.max}, not #{text.inspect}"
      end
      raise Error, "#{name} is #{text}, but #{prefix}#{existing} exists: unset it, and destroy that machine" if text.to_i < existing

      text.to_i
    end
  end
end
