package host

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Confinement is what the kernel says of a task's process. A value that it does not give is left empty.
type Confinement struct {
	UID  int
	User string
	// Cores are those that it may run on.
	Cores []uint16
	// MemoryLimit, in bytes, and CPUShares are those of the task's own cgroup. The limit is -1 if that sets none.
	MemoryLimit, CPUShares int64
	// Listens has the TCP ports that the process listens on, in order.
	Listens []int
	// Mounts are as the process sees them.
	Mounts []Mount
}

// Mount is a line of a mountinfo file.
type Mount struct {
	// Root is the folder of the file system that is mounted at Path.
	Root, Path, Type string
	Options          []string
}

// Confine reads how a process is confined. It returns nil for one that has ended.
func Confine(host Files, p Process) (*Confinement, error) {
	proc := fmt.Sprint("/proc/", p.PID)
	files, err := host.Peek(proc+"/status", proc+"/cgroup", proc+"/mountinfo", "/proc/1/mountinfo", "/etc/passwd")
	text := func(path string) string { return string(files[path].Content) }
	uid, cores := statusField(text(proc+"/status"), "Uid"), statusField(text(proc+"/status"), "Cpus_allowed_list")
	if err != nil || uid == "" || text(proc+"/mountinfo") == "" {
		return nil, err
	}
	c := &Confinement{Cores: ParseCores(cores), Mounts: parseMounts(text(proc + "/mountinfo"))}
	c.UID, _ = strconv.Atoi(uid) // the kernel writes a number
	for line := range strings.Lines(text("/etc/passwd")) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[2] == uid && c.User == "" {
			c.User = fields[0]
		}
	}
	if err := c.readLimits(host, p, text(proc+"/cgroup"), parseMounts(text("/proc/1/mountinfo"))); err != nil {
		return nil, err
	}
	c.Listens, err = listeningPorts(host, proc)
	return c, err
}

// statusField returns the first value of a field of /proc/PID/status.
func statusField(status, name string) string {
	for line := range strings.Lines(status) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == name+":" {
			return fields[1]
		}
	}
	return ""
}

// ParseCores reads a list such as "0-2,5".
func ParseCores(list string) (cores []uint16) {
	for part := range strings.SplitSeq(list, ",") {
		var first, last int
		n, _ := fmt.Sscanf(part, "%d-%d", &first, &last) // a single core has no last
		for core := first; n > 0 && core <= max(first, last); core++ {
			cores = append(cores, uint16(core))
		}
	}
	return cores
}

func parseMounts(mountinfo string) (mounts []Mount) {
	for line := range strings.Lines(mountinfo) {
		mount, filesystem, _ := strings.Cut(line, " - ")
		if left, right := strings.Fields(mount), strings.Fields(filesystem); len(left) > 4 && len(right) > 1 {
			mounts = append(mounts, Mount{mountEscapes.Replace(left[3]), mountEscapes.Replace(left[4]), right[0], strings.Split(right[len(right)-1], ",")})
		}
	}
	return mounts
}

// noLimit is far below what cgroup v1 shows for no limit, and far above any machine's memory.
const noLimit = 1 << 60

func (c *Confinement) readLimits(host Files, p Process, membership string, mounts []Mount) error {
	memoryV1, memoryV2 := cgroupFile(p, membership, mounts, "memory", "memory.limit_in_bytes"), cgroupFile(p, membership, mounts, "", "memory.max")
	// On cgroup v2 the shares become a weight, by a formula that differs between releases of runc.
	shares := cgroupFile(p, membership, mounts, "cpu", "cpu.shares")
	files, err := host.Peek(memoryV1, memoryV2, shares)
	c.CPUShares, _ = strconv.ParseInt(strings.TrimSpace(string(files[shares].Content)), 10, 64) // 0 if there is no such file
	if limit := strings.TrimSpace(string(files[memoryV1].Content) + string(files[memoryV2].Content)); limit != "" {
		if c.MemoryLimit, _ = strconv.ParseInt(limit, 10, 64); limit == "max" || c.MemoryLimit > noLimit {
			c.MemoryLimit = -1
		}
	}
	return err
}

// cgroupFile returns the path of a file in the cgroup that Nomad made for a task, or nothing if it made none.
// The controller of cgroup v2 is "".
func cgroupFile(p Process, membership string, mounts []Mount, controller, name string) string {
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		// Up to 1.6, the cgroup of an exec task can have a random name.
		if len(fields) < 3 || !slices.Contains(strings.Split(fields[1], ","), controller) || !p.Isolated && !strings.Contains(fields[2], p.AllocID) {
			continue
		}
		// A later mount hides an earlier one.
		for _, m := range slices.Backward(mounts) {
			below, inside := strings.CutPrefix(fields[2], m.Root)
			if inside && (m.Type == "cgroup2" && controller == "" || m.Type == "cgroup" && slices.Contains(m.Options, controller)) {
				return path.Join(m.Path, below, name)
			}
		}
	}
	return ""
}

// tcpListen is the state of a listening socket in /proc/net/tcp.
const tcpListen = "0A"

func listeningPorts(host Files, proc string) (ports []int, err error) {
	descriptors, err := host.Entries(proc + "/fd")
	open := slices.Collect(maps.Values(descriptors))
	if err != nil || !slices.ContainsFunc(open, func(target string) bool { return strings.HasPrefix(target, "socket:") }) {
		return nil, err
	}
	tables, err := host.Peek(proc+"/net/tcp", proc+"/net/tcp6")
	for _, table := range tables {
		for line := range strings.Lines(string(table.Content)) {
			if fields := strings.Fields(line); len(fields) > 9 && fields[3] == tcpListen && slices.Contains(open, "socket:["+fields[9]+"]") {
				_, hex, _ := strings.Cut(fields[1], ":")
				port, _ := strconv.ParseUint(hex, 16, 16) // the kernel writes a number
				ports = append(ports, int(port))
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports), err
}
