package sandbox

import (
	"fmt"
	"net"
	"sync/atomic"

	"github.com/vishvananda/netlink"
)

// Switch is a subnet that joins some cells to each other and to the sandbox. A cell has no other route.
type Switch struct {
	bridge *netlink.Bridge
	number uint16
	ports  atomic.Int32
}

const firstPort, lastPort = 11, 254

var switchCount atomic.Uint32

func (*Sandbox) NewSwitch() (*Switch, error) {
	s := &Switch{number: uint16(switchCount.Add(1))}
	own := s.address(1)
	s.bridge = &netlink.Bridge{LinkAttrs: netlink.NewLinkAttrs()}
	s.bridge.Name = fmt.Sprint("br", s.number)
	// Without a fixed MAC address, a bridge changes its own as ports are added.
	s.bridge.HardwareAddr = append(net.HardwareAddr{2, 0}, own.IP...)
	s.bridge.Flags = net.FlagUp
	if err := netlink.LinkAdd(s.bridge); err != nil {
		return nil, fmt.Errorf("making a bridge (is the kernel module bridge there?): %w", err)
	}
	return s, netlink.AddrAdd(s.bridge, own)
}

func (s *Switch) address(port byte) *netlink.Addr {
	ip := net.IP{10, byte(s.number >> 8), byte(s.number), port}
	return &netlink.Addr{IPNet: &net.IPNet{IP: ip, Mask: net.CIDRMask(24, 32)}}
}

// IP is the address at which the cells reach the sandbox.
func (s *Switch) IP() net.IP { return s.address(1).IP }

// Plug connects a cell, and returns its address.
func (s *Switch) Plug(cell *Cell) (net.IP, error) {
	port := firstPort + s.ports.Add(1) - 1
	if port > lastPort {
		return nil, fmt.Errorf("a cluster can have at most %d hosts", lastPort-firstPort+1)
	}
	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name, veth.MasterIndex, veth.Flags = fmt.Sprintf("v%d.%d", s.number, port), s.bridge.Index, net.FlagUp
	veth.PeerName, veth.PeerNamespace = Interface, netlink.NsPid(cell.PID())
	if err := netlink.LinkAdd(veth); err != nil {
		return nil, fmt.Errorf("making a link (is the kernel module veth there?): %w", err)
	}

	address := s.address(byte(port))
	return address.IP, cell.Do(func() error {
		link, err := netlink.LinkByName(Interface)
		if err != nil {
			return err
		}
		if err := netlink.AddrAdd(link, address); err != nil {
			return err
		}
		return netlink.LinkSetUp(link)
	})
}

func (s *Switch) Close() error { return netlink.LinkDel(s.bridge) }
