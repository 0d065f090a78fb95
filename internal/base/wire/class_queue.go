package wire

// QueueDeclare creates a queue or checks that it exists.
type QueueDeclare struct {
	Queue      string
	Passive    bool
	Durable    bool
	Exclusive  bool
	AutoDelete bool
	NoWait     bool
	Arguments  Table
}

// ID implements Method.
func (*QueueDeclare) ID() MethodID { return IDQueueDeclare }

func (m *QueueDeclare) fields(c *codec) {
	c.u16(new(uint16))
	c.short(&m.Queue)
	c.bits(&m.Passive, &m.Durable, &m.Exclusive, &m.AutoDelete, &m.NoWait)
	c.table(&m.Arguments)
}

// QueueDeclareOk answers QueueDeclare.
type QueueDeclareOk struct {
	Queue         string
	MessageCount  uint32
	ConsumerCount uint32
}

// ID implements Method.
func (*QueueDeclareOk) ID() MethodID { return IDQueueDeclareOk }

func (m *QueueDeclareOk) fields(c *codec) {
	c.short(&m.Queue)
	c.u32(&m.MessageCount)
	c.u32(&m.ConsumerCount)
}

// QueueBind routes from an exchange to a queue.
type QueueBind struct {
	Queue      string
	Exchange   string
	RoutingKey string
	NoWait     bool
	Arguments  Table
}

// ID implements Method.
func (*QueueBind) ID() MethodID { return IDQueueBind }

func (m *QueueBind) fields(c *codec) {
	c.u16(new(uint16))
	c.short(&m.Queue)
	c.short(&m.Exchange)
	c.short(&m.RoutingKey)
	c.bits(&m.NoWait)
	c.table(&m.Arguments)
}

// QueueBindOk answers QueueBind.
type QueueBindOk struct{}

// ID implements Method.
func (*QueueBindOk) ID() MethodID { return IDQueueBindOk }

func (*QueueBindOk) fields(*codec) {}

// QueuePurge drops a queue's ready messages.
type QueuePurge struct {
	Queue  string
	NoWait bool
}

// ID implements Method.
func (*QueuePurge) ID() MethodID { return IDQueuePurge }

func (m *QueuePurge) fields(c *codec) {
	c.u16(new(uint16))
	c.short(&m.Queue)
	c.bits(&m.NoWait)
}

// QueuePurgeOk answers QueuePurge.
type QueuePurgeOk struct{ MessageCount uint32 }

// ID implements Method.
func (*QueuePurgeOk) ID() MethodID { return IDQueuePurgeOk }

func (m *QueuePurgeOk) fields(c *codec) { c.u32(&m.MessageCount) }

// QueueDelete removes a queue.
type QueueDelete struct {
	Queue    string
	IfUnused bool
	IfEmpty  bool
	NoWait   bool
}

// ID implements Method.
func (*QueueDelete) ID() MethodID { return IDQueueDelete }

func (m *QueueDelete) fields(c *codec) {
	c.u16(new(uint16))
	c.short(&m.Queue)
	c.bits(&m.IfUnused, &m.IfEmpty, &m.NoWait)
}

// QueueDeleteOk answers QueueDelete.
type QueueDeleteOk struct{ MessageCount uint32 }

// ID implements Method.
func (*QueueDeleteOk) ID() MethodID { return IDQueueDeleteOk }

func (m *QueueDeleteOk) fields(c *codec) { c.u32(&m.MessageCount) }

// QueueUnbind undoes QueueBind.
type QueueUnbind struct {
	Queue      string
	Exchange   string
	RoutingKey string
	Arguments  Table
}

// ID implements Method.
func (*QueueUnbind) ID() MethodID { return IDQueueUnbind }

func (m *QueueUnbind) fields(c *codec) {
	c.u16(new(uint16))
	c.short(&m.Queue)
	c.short(&m.Exchange)
	c.short(&m.RoutingKey)
	c.table(&m.Arguments)
}

// QueueUnbindOk answers QueueUnbind.
type QueueUnbindOk struct{}

// ID implements Method.
func (*QueueUnbindOk) ID() MethodID { return IDQueueUnbindOk }

func (*QueueUnbindOk) fields(*codec) {}
