package node

import (
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/siltmq/siltmq/cmd/siltmq/internal/config"
	"github.com/siltmq/siltmq/internal/front/proxy"
)

// clientListener is a socket for a messaging protocol, such as "amqp" or "amqps".
type clientListener struct {
	net.Listener
	protocol string
}

// listenOn opens the sockets of a messaging protocol. They are listed in the node's
// status, and all such protocols share one budget of descriptors.
func (n *node) listenOn(addresses config.Addresses, protocol string, secure *tls.Config) error {
	for _, address := range addresses.List() {
		network := "tcp"
		// Go would take IPv6 too, and so the port of a listener on [::].
		if strings.HasPrefix(address, "0.0.0.0:") {
			network = "tcp4"
		} else if port, ok := strings.CutPrefix(address, "[::]"); ok && strings.Contains(string(addresses)+",", "0.0.0.0"+port+",") {
			network = "tcp6"
		}
		l, err := net.Listen(network, address)
		if err != nil {
			return fmt.Errorf("cannot listen for %s: %w", strings.ToUpper(protocol), err)
		}
		l = n.behindProxies(n.descriptors.AMQP.Limit(l))
		n.onClose(func() { _ = l.Close() })
		if secure != nil {
			l = n.newTLSListener(l, secure)
		}
		n.clientListeners = append(n.clientListeners, clientListener{Listener: l, protocol: protocol})
	}
	return nil
}

// behindProxies has l take PROXY headers, if they are turned on. It goes under TLS, and over the descriptors' budget.
func (n *node) behindProxies(l net.Listener) net.Listener {
	cfg := &n.config
	if !cfg.ProxyProtocol {
		return l
	}
	return proxy.Listen(l, proxy.Config{Trusted: cfg.TrustedProxies, Timeout: cfg.HandshakeTimeout, Log: n.log})
}

func (n *node) listenersOf(protocols ...string) (listeners []clientListener) {
	for _, l := range n.clientListeners {
		if slices.Contains(protocols, l.protocol) {
			listeners = append(listeners, l)
		}
	}
	return listeners
}
