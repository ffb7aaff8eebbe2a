//go:build !linux

package sandbox

import (
	"errors"
	"net"
	"os"
	"runtime"
)

var errNotLinux = errors.New("local clusters need Linux namespaces, which " + runtime.GOOS +
	" lacks: run this in a Linux virtual machine")

// Enter fails on this system.
func Enter(Options) (*Sandbox, error) { return nil, errNotLinux }

// Memory is none on this system.
func Memory() uint64 { return 0 }

// Cell cannot exist on this system.
type Cell struct{}

// NewCell fails on this system.
func (*Sandbox) NewCell(CellSpec) (*Cell, error) { return nil, errNotLinux }

// PID is never called on this system.
func (*Cell) PID() int { return os.Getpid() }

// AddDisk fails on this system.
func (*Cell) AddDisk(string) error { return errNotLinux }

// SetDiskFull fails on this system.
func (*Cell) SetDiskFull(string, bool) error { return errNotLinux }

// Overlay fails on this system.
func (*Cell) Overlay(string, string) error { return errNotLinux }

// Do fails on this system.
func (*Cell) Do(func() error) error { return errNotLinux }

// Close fails on this system.
func (*Cell) Close() error { return errNotLinux }

// Switch cannot exist on this system.
type Switch struct{}

// NewSwitch fails on this system.
func (*Sandbox) NewSwitch() (*Switch, error) { return nil, errNotLinux }

// IP is never called on this system.
func (*Switch) IP() net.IP { return nil }

// Plug fails on this system.
func (*Switch) Plug(*Cell) (net.IP, error) { return nil, errNotLinux }

// Close fails on this system.
func (*Switch) Close() error { return errNotLinux }
