package transport

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/big"
	"sync/atomic"
)

const minSecret = 16

// Keyring holds the secret that a node proves, and perhaps a second one that it
// accepts too. With two, a cluster changes its secret node by node: all accept
// the new one, then all prove it, then none accepts the old one. Its methods are
// safe for concurrent use.
type Keyring struct{ current atomic.Pointer[keys] }

type keys struct {
	own      tls.Certificate
	accepted []ed25519.PublicKey
}

// Set replaces the secrets, for new connections. alsoAccepted may be blank.
// After an error the earlier ones stay.
func (k *Keyring) Set(secret, alsoAccepted []byte) error {
	key, err := deriveKey("the cluster secret", secret)
	if err != nil {
		return err
	}
	public := key.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		return err
	}
	next := &keys{own: tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}, accepted: []ed25519.PublicKey{public}}
	if len(bytes.TrimSpace(alsoAccepted)) > 0 {
		second, err := deriveKey("the secret that is also accepted", alsoAccepted)
		if err != nil {
			return err
		}
		next.accepted = append(next.accepted, second.Public().(ed25519.PublicKey))
	}
	k.current.Store(next)
	return nil
}

func deriveKey(what string, secret []byte) (ed25519.PrivateKey, error) {
	secret = bytes.TrimSpace(secret)
	if len(secret) < minSecret {
		return nil, fmt.Errorf("%s has %d bytes, and needs at least %d", what, len(secret), minSecret)
	}
	seed, err := hkdf.Key(sha256.New, secret, nil, "siltmq cluster key 1", ed25519.SeedSize)
	if err != nil {
		return nil, err
	}
	return ed25519.NewKeyFromSeed(seed), nil
}

// Network is as TLS, with whatever secrets k has at each handshake. Set must have succeeded.
func (k *Keyring) Network() Network { return k.NetworkOver(tcpNetwork{}) }

// NetworkOver is Network on the sockets that plain makes.
func (k *Keyring) NetworkOver(plain Network) Network {
	return tlsNetwork{plain: plain, config: &tls.Config{
		MinVersion:           tls.VersionTLS13,
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &k.current.Load().own, nil },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &k.current.Load().own, nil },
		ClientAuth:           tls.RequireAnyClientCert,
		// The keys are pinned in place of a chain. TLS still checks that the peer holds its own.
		InsecureSkipVerify:          true,
		VerifyConnection:            k.verify,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}}
}

func (k *Keyring) verify(s tls.ConnectionState) error {
	for _, public := range k.current.Load().accepted {
		if len(s.PeerCertificates) > 0 && public.Equal(s.PeerCertificates[0].PublicKey) {
			return nil
		}
	}
	return ErrSecret
}
