package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"
)

const (
	fileFlag     = "config"
	fileVariable = "SILTMQ_CONFIG"
)

// flagText keeps a flag as it was typed, for Load to apply last.
type flagText struct{ kind, text string }

func (f *flagText) String() string { return f.text }
func (f *flagText) Type() string   { return f.kind }
func (f *flagText) Set(text string) error {
	f.text = text
	return nil
}

// AddFlags defines --config and a flag for each setting.
func AddFlags(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.Var(&flagText{kind: "file"}, fileFlag, "settings in the form of rabbitmq.conf; SILTMQ_* variables and flags beat it")
	defaults := Defaults()
	for _, s := range defaults.settings() {
		flag := flags.VarPF(&flagText{kind: s.kind, text: s.get()}, s.flag, "", s.help)
		if s.kind == boolKind {
			flag.NoOptDefVal = "true"
		}
	}
}

// Load returns the settings in force: the flags of AddFlags beat the variables,
// which beat the file, which beats the fallback variables. lookupEnv works as
// os.LookupEnv does.
func Load(flags *pflag.FlagSet, lookupEnv func(string) (string, bool)) (Config, error) {
	c := Defaults()
	c.origins = map[string]string{}
	c.lenientKeys = map[string]string{}
	c.hidden = map[string]bool{}
	c.Shovels = map[string]Term{}
	named, _ := lookupEnv(fileVariable)
	if path := cmp.Or(flags.Lookup(fileFlag).Value.String(), named); path != "" {
		if err := c.readFile(path, lookupEnv); err != nil {
			return c, err
		}
	}
	for _, s := range c.settings() {
		if err := c.applyOutside(s, flags.Lookup(s.flag), lookupEnv); err != nil {
			return c, err
		}
	}
	if c.HTTPS.CertFile == "" && c.HTTPS.KeyFile == "" {
		c.HTTPS.CertFile = c.TLS.CertFile
		c.HTTPS.KeyFile = c.TLS.KeyFile
	}
	c.HTTPS.CAFile = cmp.Or(c.HTTPS.CAFile, c.TLS.CAFile)
	if err := c.derivePeers(); err != nil {
		return c, err
	}
	return c, errors.Join(
		c.checkTLS(c.AMQPSListen != "", "amqps-listen", "tls", c.TLS),
		c.checkTLS(c.HTTPSListen != "", "https-listen", "https", c.HTTPS),
		c.checkMechanisms(), c.checkCluster(), c.checkProxies(),
	)
}

// applyOutside gives s the value of its flag, its variable or its fallback, once
// the file has been read.
func (c *Config) applyOutside(s setting, flag *pflag.Flag, lookupEnv func(string) (string, bool)) error {
	inFile := c.origins[s.flag] != ""
	origin := s.variable()
	text, isSet := lookupEnv(origin)
	switch {
	case flag.Changed:
		origin = "--" + s.flag
		text = flag.Value.String()
	case !isSet && !inFile:
		// An empty variable sets nothing, but it does cancel the fallback:
		// that is how a value which an image sets is taken back.
		origin = s.fallbackVariable()
		text, _ = lookupEnv(origin)
	}
	if text == "" && !flag.Changed {
		return nil
	}
	before := s.get()
	if err := s.set(text); err != nil {
		return fmt.Errorf("%s: %w", origin, err)
	}
	if inFile && !flag.Changed && s.get() != before {
		c.Overriding = append(c.Overriding, origin)
	}
	c.origins[s.flag] = origin
	return nil
}

func (c *Config) checkTLS(listens bool, listener, prefix string, t TLS) error {
	switch required := c.origins[prefix+"-require-cert"]; {
	case !listens:
	case t.CertFile == "" || t.KeyFile == "":
		return fmt.Errorf("%s: a TLS listener needs a certificate and its key (%[2]s_cert and %[2]s_key)", c.origins[listener], prefix)
	case t.Verify == VerifyPeer && t.CAFile == "":
		return fmt.Errorf("%s: %s needs the authorities to trust (%s_ca)", c.origins[prefix+"-verify"], VerifyPeer, prefix)
	case t.Verify != VerifyPeer && t.RequireCert && required != "":
		return fmt.Errorf("%s: a client certificate can be required only with %s (%s_verify)", required, VerifyPeer, prefix)
	}
	return nil
}

func (c *Config) checkMechanisms() error {
	if slices.Equal(c.AuthMechanisms, []string{External}) {
		return fmt.Errorf("%s: cannot honour %s alone: logins by password cannot be turned off; add %s, and give the users no password",
			c.origins["auth-mechanisms"], External, Plain)
	}
	return nil
}
