package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
)

// ErrSecret reports a peer that does not hold our secret.
var ErrSecret = errors.New("the peer has a different cluster secret")

// Network makes connections between nodes.
type Network interface {
	Listen(address string) (net.Listener, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
}

type tcpNetwork struct{}

func (tcpNetwork) Listen(address string) (net.Listener, error) { return net.Listen("tcp", address) }

func (tcpNetwork) Dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

type tlsNetwork struct {
	plain  Network
	config *tls.Config
}

// TLS returns TCP with TLS 1.3, on which both sides prove that they hold secret.
// White space around the secret is ignored. With different secrets, Dial and the
// accepting side's first read fail with ErrSecret.
//
// Whoever can connect sees the public key and can test guesses against it, so
// the secret should be random.
func TLS(secret []byte) (Network, error) {
	keys := new(Keyring)
	if err := keys.Set(secret, nil); err != nil {
		return nil, err
	}
	return keys.Network(), nil
}

func (n tlsNetwork) Listen(address string) (net.Listener, error) {
	l, err := n.plain.Listen(address)
	if err != nil {
		return nil, err
	}
	return tlsListener{Listener: l, config: n.config}, nil
}

func (n tlsNetwork) Dial(ctx context.Context, address string) (net.Conn, error) {
	tcp, err := n.plain.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	c := newSecureConn(tcp, tls.Client, n.config)
	if err := c.tls.HandshakeContext(ctx); err != nil {
		_ = c.Close()
		return nil, translateAlert(err)
	}
	return c, nil
}

type tlsListener struct {
	net.Listener
	config *tls.Config
}

func (l tlsListener) Accept() (net.Conn, error) {
	tcp, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return newSecureConn(tcp, tls.Server, l.config), nil
}

// translateAlert recognises the alert with which a peer rejects our key. crypto/tls
// does not export its type.
func translateAlert(err error) error {
	const badCertificate = tls.AlertError(42)
	op, ok := errors.AsType[*net.OpError](err)
	isAlert := ok && op.Op == "remote error"
	if isAlert && op.Err.Error() == badCertificate.Error() {
		return ErrSecret
	}
	return err
}
