package bench

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// probe reads what a local broker's process takes. A nil probe reads nothing.
type probe struct {
	process procfs.Proc
	dataDir string
}

type reading struct {
	at                            time.Time
	cpu                           float64 // seconds
	resident, read, written, disk int64
}

// newProbe returns nil if the broker is not known to be local.
func newProbe(ctx context.Context, b Broker) *probe {
	pid := b.PID
	if pid == 0 {
		pid = listenerOf(ctx, b.address())
	}
	process, err := procfs.NewProc(pid)
	if err != nil {
		return nil
	}
	return &probe{process: process, dataDir: b.DataDir}
}

func (p *probe) read() *reading {
	if p == nil {
		return nil
	}
	stat, err := p.process.Stat()
	if err != nil {
		return nil
	}
	r := &reading{at: time.Now(), cpu: stat.CPUTime(), resident: int64(stat.ResidentMemory())}
	if io, err := p.process.IO(); err == nil { // only its owner may read this
		r.read = int64(io.ReadBytes)
		r.written = int64(io.WriteBytes)
	}
	if p.dataDir != "" {
		// Files come and go during the walk.
		_ = fs.WalkDir(os.DirFS(filepath.Clean(p.dataDir)), ".", func(_ string, e fs.DirEntry, err error) error {
			if err == nil && e.Type().IsRegular() {
				if info, err := e.Info(); err == nil {
					r.disk += info.Size()
				}
			}
			return nil
		})
	}
	return r
}

func (r *reading) since(before *reading) *Usage {
	if r == nil || before == nil || !r.at.After(before.at) {
		return nil
	}
	return &Usage{
		Cores: (r.cpu - before.cpu) / r.at.Sub(before.at).Seconds(), ResidentBytes: r.resident,
		ReadBytes: r.read - before.read, WrittenBytes: r.written - before.written, DiskBytes: r.disk,
	}
}

// listenerOf returns the process that listens on an address of this machine, or 0.
func listenerOf(ctx context.Context, address string) int {
	const listening = 10 // TCP_LISTEN
	host, port, _ := net.SplitHostPort(address)
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	// Whatever cannot be read here leaves the broker unmeasured, and no more.
	ips, _ := net.DefaultResolver.LookupIP(ctx, "ip", host)
	ips = slices.DeleteFunc(ips, isRemote)
	v4, _ := proc.NetTCP()  //nolint:staticcheck // netlink would be a dependency for one look-up
	v6, _ := proc.NetTCP6() //nolint:staticcheck // netlink would be a dependency for one look-up
	var sockets []string
	for _, s := range append(v4, v6...) {
		serves := len(ips) > 0 && s.LocalAddr.IsUnspecified() || slices.ContainsFunc(ips, s.LocalAddr.Equal)
		if s.St == listening && fmt.Sprint(s.LocalPort) == port && serves {
			sockets = append(sockets, fmt.Sprintf("socket:[%d]", s.Inode))
		}
	}
	if len(sockets) == 0 {
		return 0
	}
	processes, _ := proc.AllProcs()
	for _, p := range processes {
		files, _ := p.FileDescriptorTargets()
		if slices.ContainsFunc(files, func(f string) bool { return slices.Contains(sockets, f) }) {
			return p.PID
		}
	}
	return 0
}

func isRemote(ip net.IP) bool {
	own, _ := net.InterfaceAddrs()
	return !ip.IsLoopback() && !slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(ip)
	})
}

func thisMachine() Hardware {
	h := Hardware{Cores: runtime.NumCPU(), OS: runtime.GOOS + "/" + runtime.GOARCH, Go: runtime.Version()}
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(cpuinfo)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			h.CPU = strings.TrimSpace(value)
			break
		}
	}
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if memory, err := proc.Meminfo(); err == nil && memory.MemTotalBytes != nil {
			h.MemoryBytes = int64(*memory.MemTotalBytes)
		}
	}
	return h
}
