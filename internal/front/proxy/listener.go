// Package proxy speaks the PROXY protocol, versions 1 and 2, with which a load
// balancer tells a server the address of the client behind a connection.
//
// # Invariants
//
//  1. Only a trusted peer's header is believed. Any other peer that sends one is refused.
//  2. No peer needs to send one, so that probes and direct clients work on the same port.
//  3. Both addresses of a trusted peer's connection are of type Addr, whatever it sent.
//     Its client may be anywhere, so it never passes for one on this machine.
//  4. A header is awaited on its connection's own goroutine, for a bounded time and size.
//
// It suits only protocols in which the client speaks first.
//
// # Goroutines
//
// A listener has one that accepts, and one for each connection that has not been
// handed out yet. Close waits for them. There is no lock.
package proxy

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// Config says whom a listener believes.
type Config struct {
	Trusted []netip.Prefix
	// Timeout bounds the wait for a header, or for the first bytes that show that there is none.
	Timeout time.Duration
	Log     *slog.Logger
}

// Addr is an end of a connection that came from a trusted proxy.
type Addr struct{ net.Addr }

type listener struct {
	net.Listener
	config Config

	accepted chan accepted
	open     context.Context
	cancel   func()
	running  sync.WaitGroup
}

// accepted is what one call of Accept returns.
type accepted struct {
	conn net.Conn
	err  error
}

// Listen returns a listener that takes the headers off l's connections. l must
// limit how many are open, since each that is silent has a goroutine.
func Listen(l net.Listener, config Config) net.Listener {
	p := &listener{Listener: l, config: config, accepted: make(chan accepted)}
	p.open, p.cancel = context.WithCancel(context.Background())
	p.running.Go(p.acceptAll)
	return p
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case a := <-l.accepted:
		return a.conn, a.err
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.cancel()
	err := l.Listener.Close()
	l.running.Wait()
	return err
}

func (l *listener) acceptAll() {
	for l.open.Err() == nil {
		socket, err := l.Listener.Accept()
		if err != nil {
			l.handOut(accepted{err: err}) // so the caller's pause after an error is ours too
			continue
		}
		l.running.Go(func() { l.admit(socket) })
	}
}

// handOut waits for Accept, and reports false if Close comes first.
func (l *listener) handOut(a accepted) bool {
	select {
	case l.accepted <- a:
		return true
	case <-l.open.Done():
		return false
	}
}

func (l *listener) admit(socket net.Conn) {
	release := context.AfterFunc(l.open, func() { _ = socket.Close() })
	conn, err := open(socket, l.trusts(socket.RemoteAddr()), l.config.Timeout)
	release()
	if err == nil && l.handOut(accepted{conn: conn}) {
		return
	}
	if err != nil && !errors.Is(err, errNoClient) && l.open.Err() == nil {
		l.config.Log.Warn("refused a connection over its PROXY header", "peer", socket.RemoteAddr().String(), "reason", err.Error())
	}
	_ = socket.Close()
}

func (l *listener) trusts(peer net.Addr) bool {
	tcp, isTCP := peer.(*net.TCPAddr)
	if !isTCP {
		return false
	}
	ip := tcp.AddrPort().Addr().Unmap().WithZone("")
	return slices.ContainsFunc(l.config.Trusted, func(network netip.Prefix) bool { return network.Contains(ip) })
}
