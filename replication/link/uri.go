package link

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
)

const (
	defaultConnectTimeout = 10 * time.Second
	maxPEMSize            = 4 << 20
)

// URI is one end of a link. With no host it means this broker.
type URI struct {
	url     url.URL
	options url.Values
	// VHost is never empty.
	VHost string
}

// ParseURI parses an AMQP URI. One with no path is in defaultVHost. Its errors
// never quote the URI.
func ParseURI(raw, defaultVHost string) (URI, error) {
	if err := client.CheckURL(raw); err != nil {
		return URI{}, err
	}
	parsed, _ := url.Parse(raw)
	u := URI{url: *parsed, options: parsed.Query(), VHost: strings.TrimPrefix(parsed.Path, "/")}
	if u.VHost == "" {
		u.VHost = defaultVHost
	}
	for _, name := range []string{"heartbeat", "connection_timeout"} {
		if _, err := strconv.ParseUint(u.options.Get(name), 10, 31); err != nil && u.options.Has(name) {
			return URI{}, fmt.Errorf("the URI's %s is not a whole number", name)
		}
	}
	if !slices.Contains([]string{"", "verify_peer", "verify_none"}, u.options.Get("verify")) {
		return URI{}, errors.New("the URI's verify is not verify_peer or verify_none")
	}
	if !slices.Contains([]string{"", "PLAIN", "EXTERNAL"}, strings.ToUpper(u.options.Get("auth_mechanism"))) {
		return URI{}, errors.New("the URI's auth_mechanism is not plain or external")
	}
	return u, nil
}

// Local reports whether the URI means this broker.
func (u URI) Local() bool { return u.url.Host == "" }

// AsAuthor reports whether the URI means this broker and has no login of its own.
func (u URI) AsAuthor() bool { return u.Local() && u.url.User == nil }

// InProcess returns the same login and vhost on this broker.
func (u URI) InProcess() URI {
	u.url.Host = ""
	return u
}

// String leaves out the credentials and the options, which may hold a password too.
func (u URI) String() string { return u.url.Scheme + "://" + u.url.Host + u.url.EscapedPath() }

// dialString is the URI in full, for the client.
func (u URI) dialString() string {
	full := url.URL{Scheme: u.url.Scheme, User: u.url.User, Host: u.url.Host, Path: "/" + u.VHost, RawPath: client.VHostPath(u.VHost)}
	if u.Local() {
		full.Scheme = "amqp"
		full.Host = "this-broker"
	}
	return full.String()
}

func (u URI) duration(option string, unit, fallback time.Duration) time.Duration {
	if n, _ := strconv.Atoi(u.options.Get(option)); n > 0 {
		return time.Duration(n) * unit
	}
	return fallback
}

// tlsConfig reads the files anew, so that a renewed certificate is picked up.
// The peer is verified unless the URI says verify=verify_none.
func (u URI) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: u.options.Get("verify") == "verify_none"}
	if name := u.options.Get("server_name_indication"); name != "disable" {
		config.ServerName = name
	}
	if path := u.options.Get("cacertfile"); path != "" {
		pem, err := readPEM(path)
		if err != nil {
			return nil, fmt.Errorf("cacertfile: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("cacertfile: %s holds no certificate in PEM form", path)
		}
	}
	if path := u.options.Get("certfile"); path != "" {
		certificate, certErr := readPEM(path)
		key, keyErr := readPEM(cmp.Or(u.options.Get("keyfile"), path))
		pair, err := tls.X509KeyPair(certificate, key)
		if err = cmp.Or(certErr, keyErr, err); err != nil {
			return nil, fmt.Errorf("certfile and keyfile: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// readPEM refuses a pipe or a device, which might never end.
func readPEM(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxPEMSize) {
		return nil, fmt.Errorf("%s is not a plain file of at most %d MiB", path, maxPEMSize>>20)
	}
	return os.ReadFile(path)
}
