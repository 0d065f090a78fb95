package node

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/cmd/siltmq/internal/config"
)

// tlsServer holds a listener's certificates, which can be replaced while it runs.
type tlsServer struct {
	protocol string
	settings config.TLS
	// logsIn lets a client's certificate stand for a login.
	logsIn  bool
	current atomic.Pointer[tls.Config]
	files   *reloader
}

func amqpTLSServer(cfg *config.Config) *tlsServer {
	return &tlsServer{protocol: "amqps", settings: cfg.TLS, logsIn: slices.Contains(cfg.AuthMechanisms, config.External)}
}

func httpTLSServer(cfg *config.Config) *tlsServer {
	return &tlsServer{protocol: "https", settings: cfg.HTTPS}
}

// CheckTLS reports whether the certificates of cfg's listeners can be used.
func CheckTLS(cfg config.Config) (err error) {
	if cfg.AMQPSListen != "" {
		err = amqpTLSServer(&cfg).start()
	}
	if err == nil && cfg.HTTPSListen != "" {
		err = httpTLSServer(&cfg).start()
	}
	return err
}

func (n *node) amqpTLS() (*tls.Config, error) { return n.addTLS(amqpTLSServer(&n.config)) }
func (n *node) httpTLS() (*tls.Config, error) { return n.addTLS(httpTLSServer(&n.config)) }

func (n *node) addTLS(s *tlsServer) (*tls.Config, error) {
	s.files = newReloader(func() { s.reload(n.log) }, s.settings.CertFile, s.settings.KeyFile, s.settings.CAFile)
	if err := s.start(); err != nil {
		return nil, err
	}
	n.keepPolling(s.files)
	n.tlsServers = append(n.tlsServers, s)
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.current.Load(), nil }}, nil
}

// reloadCertificates reads the certificate files again, whether or not they have changed.
func (n *node) reloadCertificates() {
	if len(n.tlsServers) == 0 {
		n.log.Info("there are no certificates to reload")
	}
	for _, s := range n.tlsServers {
		s.files.force()
	}
}

func (s *tlsServer) start() error {
	if err := s.load(); err != nil {
		return fmt.Errorf("cannot serve %s: %w", s.protocol, err)
	}
	return nil
}

// reload is for new connections. A listener whose files are unusable keeps what it has.
func (s *tlsServer) reload(log *slog.Logger) {
	if err := s.load(); err != nil {
		log.Error("keeping the old certificates", "protocol", s.protocol, "error", err)
	} else {
		log.Info("reloaded the certificates", "protocol", s.protocol, "expires", s.current.Load().Certificates[0].Leaf.NotAfter)
	}
}

func (s *tlsServer) load() error {
	t := s.settings
	pair, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
	if err != nil {
		return fmt.Errorf("certificate %s with key %s: %w", t.CertFile, t.KeyFile, err)
	}
	// A resumed session would outlive the authority that admitted it.
	c := &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS13, MaxVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
	if slices.Contains(t.Versions, config.TLS12) {
		c.MinVersion = tls.VersionTLS12
	}
	if slices.Contains(t.Versions, config.TLS13) {
		c.MaxVersion = tls.VersionTLS13
	}
	if t.Verify == config.VerifyPeer {
		if err := s.verifyClients(c); err != nil {
			return err
		}
	}
	s.current.Store(c)
	return nil
}

func (s *tlsServer) verifyClients(c *tls.Config) error {
	pem, err := os.ReadFile(s.settings.CAFile)
	if err != nil {
		return fmt.Errorf("certificate authorities: %w", err)
	}
	c.ClientCAs = x509.NewCertPool()
	if !c.ClientCAs.AppendCertsFromPEM(pem) {
		return fmt.Errorf("%s holds no certificate in PEM form", s.settings.CAFile)
	}
	// The front end offers EXTERNAL when crypto/tls has verified the chain, so
	// without that mechanism the check below is the only one.
	c.ClientAuth = tls.RequestClientCert
	if s.logsIn {
		c.ClientAuth = tls.VerifyClientCertIfGiven
	}
	c.VerifyConnection = func(state tls.ConnectionState) error { return s.checkChain(state.PeerCertificates, c.ClientCAs) }
	return nil
}

func (s *tlsServer) checkChain(presented []*x509.Certificate, roots *x509.CertPool) error {
	if len(presented) == 0 {
		if s.settings.RequireCert {
			return errors.New("tls: the client sent no certificate")
		}
		return nil
	}
	options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for _, intermediate := range presented[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	chains, err := presented[0].Verify(options)
	if err == nil && !slices.ContainsFunc(chains, func(chain []*x509.Certificate) bool { return len(chain)-2 <= s.settings.Depth }) {
		return fmt.Errorf("tls: the client's chain has more than %d intermediate certificates", s.settings.Depth)
	}
	return err
}

// tlsListener logs why handshakes fail. To the front end, a client that it
// never hears from looks like a health check.
type tlsListener struct {
	net.Listener
	config *tls.Config
	log    *slog.Logger
	// handshakes end at the latest when the front end closes their sockets.
	handshakes sync.WaitGroup
}

func (n *node) newTLSListener(plain net.Listener, c *tls.Config) net.Listener {
	l := &tlsListener{Listener: plain, config: c, log: n.log}
	n.onClose(l.handshakes.Wait)
	return l
}

func (l *tlsListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	secure := tls.Server(socket, l.config)
	l.handshakes.Go(func() {
		if err := secure.Handshake(); err != nil && !errors.Is(err, io.EOF) {
			l.log.Warn("TLS handshake failed", "client", socket.RemoteAddr().String(), "reason", err.Error())
		}
	})
	return secure, nil
}
