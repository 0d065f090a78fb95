package wire

// ConnectionStart opens the handshake.
type ConnectionStart struct {
	VersionMajor     uint8
	VersionMinor     uint8
	ServerProperties Table
	Mechanisms       string
	Locales          string
}

// ID implements Method.
func (*ConnectionStart) ID() MethodID { return IDConnectionStart }

func (m *ConnectionStart) fields(c *codec) {
	c.u8(&m.VersionMajor)
	c.u8(&m.VersionMinor)
	c.table(&m.ServerProperties)
	c.long(&m.Mechanisms)
	c.long(&m.Locales)
}

// ConnectionStartOk carries the client's credentials.
type ConnectionStartOk struct {
	ClientProperties Table
	Mechanism        string
	Response         string
	Locale           string
}

// ID implements Method.
func (*ConnectionStartOk) ID() MethodID { return IDConnectionStartOk }

func (m *ConnectionStartOk) fields(c *codec) {
	c.table(&m.ClientProperties)
	c.short(&m.Mechanism)
	c.long(&m.Response)
	c.short(&m.Locale)
}

// ConnectionSecure is a SASL challenge.
type ConnectionSecure struct{ Challenge string }

// ID implements Method.
func (*ConnectionSecure) ID() MethodID { return IDConnectionSecure }

func (m *ConnectionSecure) fields(c *codec) { c.long(&m.Challenge) }

// ConnectionSecureOk answers ConnectionSecure.
type ConnectionSecureOk struct{ Response string }

// ID implements Method.
func (*ConnectionSecureOk) ID() MethodID { return IDConnectionSecureOk }

func (m *ConnectionSecureOk) fields(c *codec) { c.long(&m.Response) }

// ConnectionTune proposes limits, where 0 means none.
type ConnectionTune struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

// ID implements Method.
func (*ConnectionTune) ID() MethodID { return IDConnectionTune }

func (m *ConnectionTune) fields(c *codec) {
	c.u16(&m.ChannelMax)
	c.u32(&m.FrameMax)
	c.u16(&m.Heartbeat)
}

// ConnectionTuneOk settles the limits.
type ConnectionTuneOk struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

// ID implements Method.
func (*ConnectionTuneOk) ID() MethodID { return IDConnectionTuneOk }

func (m *ConnectionTuneOk) fields(c *codec) {
	c.u16(&m.ChannelMax)
	c.u32(&m.FrameMax)
	c.u16(&m.Heartbeat)
}

// ConnectionOpen picks the virtual host.
type ConnectionOpen struct{ VirtualHost string }

// ID implements Method.
func (*ConnectionOpen) ID() MethodID { return IDConnectionOpen }

func (m *ConnectionOpen) fields(c *codec) {
	c.short(&m.VirtualHost)
	c.short(new(string))
	c.bits(new(bool))
}

// ConnectionOpenOk answers ConnectionOpen.
type ConnectionOpenOk struct{}

// ID implements Method.
func (*ConnectionOpenOk) ID() MethodID { return IDConnectionOpenOk }

func (*ConnectionOpenOk) fields(c *codec) { c.short(new(string)) }

// ConnectionClose ends the connection, naming the method that failed, if any.
type ConnectionClose struct {
	ReplyCode uint16
	ReplyText string
	ClassID   uint16
	MethodID  uint16
}

// ID implements Method.
func (*ConnectionClose) ID() MethodID { return IDConnectionClose }

func (m *ConnectionClose) fields(c *codec) {
	c.u16(&m.ReplyCode)
	c.short(&m.ReplyText)
	c.u16(&m.ClassID)
	c.u16(&m.MethodID)
}

// ConnectionCloseOk answers ConnectionClose.
type ConnectionCloseOk struct{}

// ID implements Method.
func (*ConnectionCloseOk) ID() MethodID { return IDConnectionCloseOk }

func (*ConnectionCloseOk) fields(*codec) {}

// ConnectionBlocked says that the broker has stopped reading publishes.
type ConnectionBlocked struct{ Reason string }

// ID implements Method.
func (*ConnectionBlocked) ID() MethodID { return IDConnectionBlocked }

func (m *ConnectionBlocked) fields(c *codec) { c.short(&m.Reason) }

// ConnectionUnblocked lifts ConnectionBlocked.
type ConnectionUnblocked struct{}

// ID implements Method.
func (*ConnectionUnblocked) ID() MethodID { return IDConnectionUnblocked }

func (*ConnectionUnblocked) fields(*codec) {}

// ConnectionUpdateSecret renews credentials that expire.
type ConnectionUpdateSecret struct {
	NewSecret string
	Reason    string
}

// ID implements Method.
func (*ConnectionUpdateSecret) ID() MethodID { return IDConnectionUpdateSecret }

func (m *ConnectionUpdateSecret) fields(c *codec) {
	c.long(&m.NewSecret)
	c.short(&m.Reason)
}

// ConnectionUpdateSecretOk answers ConnectionUpdateSecret.
type ConnectionUpdateSecretOk struct{}

// ID implements Method.
func (*ConnectionUpdateSecretOk) ID() MethodID { return IDConnectionUpdateSecretOk }

func (*ConnectionUpdateSecretOk) fields(*codec) {}
