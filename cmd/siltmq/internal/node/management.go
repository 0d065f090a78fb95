package node

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/siltmq/siltmq/broker/mgmt"
	"github.com/siltmq/siltmq/cmd/siltmq/internal/config"
	"github.com/siltmq/siltmq/msgstore"
)

// httpListener is a socket for the protocol "http", "https" or "metrics".
type httpListener struct {
	net.Listener
	protocol string
}

func (n *node) listenHTTP() error {
	cfg := &n.config
	defaults := config.Defaults()
	addresses := map[string]string{"http": cfg.HTTPListen, "https": cfg.HTTPSListen, "metrics": cfg.MetricsListen}
	for _, protocol := range []string{"http", "https", "metrics"} {
		address := addresses[protocol]
		if address == "" {
			continue
		}
		l, err := net.Listen("tcp", address)
		// A second node on one machine needs only an AMQP address of its own.
		optional := protocol == "http" && address == defaults.HTTPListen && cfg.AMQPListen != defaults.AMQPListen
		if optional && errors.Is(err, syscall.EADDRINUSE) {
			n.log.Warn("the default HTTP port is in use, so this node serves no management API; set --http-listen", "address", address)
			continue
		} else if err != nil {
			return fmt.Errorf("cannot listen for %s: %w", protocol, err)
		}
		share := n.descriptors.HTTP
		if protocol == "metrics" {
			share = n.descriptors.Metrics
		}
		l = share.Limit(l)
		if protocol != "metrics" {
			l = n.behindProxies(l)
		}
		n.onClose(func() { _ = l.Close() })
		if protocol == "https" {
			secure, err := n.httpTLS()
			if err != nil {
				return err
			}
			l = tls.NewListener(l, secure)
		}
		n.httpListeners = append(n.httpListeners, httpListener{Listener: l, protocol: protocol})
	}
	return nil
}

// serveProbes answers on the HTTP ports before there is a store or a cluster to wait for.
func (n *node) serveProbes() {
	for _, l := range n.httpListeners {
		n.serveHTTP(l.Listener, l.protocol)
		n.log.Info("listening", "protocol", l.protocol, "address", l.Addr().String())
	}
	// Consumers must get to drain a full disk, so this is no reason to stop.
	if control, remove, err := n.dir.ListenControl(); err != nil {
		n.log.Warn("there is no control socket for siltmq ctl", "error", err)
	} else {
		n.stops = append(n.stops, remove)
		n.serveHTTP(n.descriptors.Control.Limit(control), "control")
	}
}

// serveManagement puts the API behind the gates, until the node closes.
func (n *node) serveManagement() {
	wiring := mgmt.Config{
		Version: Version, NodeName: n.config.NodeName, Node: n.status, Store: n.storeStatus, Peers: n.cluster, Join: n.requestJoin, Logger: n.log,
		HistoryDir: n.dir.History(), TakeRoom: n.ledger.Store().TakeKeptRoom,
		Backup: n.sendBackup, Descriptors: n.descriptors, Memory: n.memory, Spill: n.spill, Health: n.health,
		TargetSize: len(n.config.ClusterPeers), Scrub: n.scrubber,
	}
	n.offerClusterBackups(&wiring)
	api := mgmt.NewServer(n.broker, wiring)
	n.onClose(api.Close)
	handlers := map[string]http.Handler{"http": api, "https": api, "metrics": api.Metrics(), "control": api.Trusted()}
	for _, g := range n.gates {
		g.open(handlers[g.protocol])
		n.onClose(g.shut)
	}
}

func (n *node) serveHTTP(l net.Listener, protocol string) {
	g := newGate(n.health, protocol)
	n.gates = append(n.gates, g)
	handler := http.Handler(g)
	if protocol == "http" || protocol == "https" {
		handler = underPrefix(n.config.PathPrefix, g)
	}
	server := &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return g.life },
		ConnContext:       withConn,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 2 * time.Minute, WriteTimeout: 5 * time.Minute, IdleTimeout: time.Minute,
		MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(n.log.Handler(), slog.LevelDebug),
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(l) }) // it retries all errors but a closed listener
	n.onClose(func() {
		g.shut()
		_ = server.Close()
		serving.Wait()
	})
}

// space is the store's, or the last that was read if the disk may hang.
func (n *node) space() msgstore.Space {
	if last := n.lastSpace.Load(); last != nil && n.health().Stalled > 0 {
		return *last
	}
	space, _ := n.ledger.Store().Space() // the gauge logs a failure
	return space
}

func (n *node) status() mgmt.NodeStatus {
	status := mgmt.NodeStatus{DataDir: string(n.dir), MemoryUsed: n.memoryUsed(), MemoryLimit: n.memoryLimit()}
	space := n.space()
	status.DiskFree = space.Unused()
	status.DiskFreeLimit = space.Limit
	add := func(protocol string, l net.Listener) {
		address := l.Addr().(*net.TCPAddr)
		var certificate *x509.Certificate
		for _, s := range n.tlsServers {
			if s.protocol == protocol {
				certificate = s.current.Load().Certificates[0].Leaf
			}
		}
		if name, differs := map[string]string{"amqps": "amqp/ssl", "metrics": "http/prometheus"}[protocol]; differs {
			protocol = name
		}
		status.Listeners = append(status.Listeners, mgmt.Listener{Protocol: protocol, Address: address.IP.String(), Port: address.Port, Certificate: certificate})
	}
	for _, l := range n.clientListeners {
		add(l.protocol, l)
	}
	for _, l := range n.httpListeners {
		add(l.protocol, l)
	}
	return status
}

func (n *node) storeStatus() mgmt.StoreStatus {
	store := n.ledger.Store()
	faults := n.ledger.Stats()
	return mgmt.StoreStatus{
		Space:   n.space(),
		Options: n.storeOptions(), Stats: store.Stats(), Usage: store.Usage(), ListSegments: store.Segments,
		LostMessages: faults.LostMessages, RebuiltIndexes: faults.RebuiltIndexes, OldestSegment: n.ledger.OldestSegment,
	}
}
