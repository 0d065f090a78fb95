package wire

// BasicQos limits unacknowledged deliveries.
type BasicQos struct {
	PrefetchSize  uint32
	PrefetchCount uint16
	Global        bool
}

// ID implements Method.
func (*BasicQos) ID() MethodID { return IDBasicQos }

func (m *BasicQos) fields(c *codec) {
	c.u32(&m.PrefetchSize)
	c.u16(&m.PrefetchCount)
	c.bits(&m.Global)
}

// BasicQosOk answers BasicQos.
type BasicQosOk struct{}

// ID implements Method.
func (*BasicQosOk) ID() MethodID { return IDBasicQosOk }

func (*BasicQosOk) fields(*codec) {}

// BasicConsume starts a consumer.
type BasicConsume struct {
	Queue       string
	ConsumerTag string
	NoLocal     bool
	NoAck       bool
	Exclusive   bool
	NoWait      bool
	Arguments   Table
}

// ID implements Method.
func (*BasicConsume) ID() MethodID { return IDBasicConsume }

func (m *BasicConsume) fields(c *codec) {
	c.u16(new(uint16))
	c.short(&m.Queue)
	c.short(&m.ConsumerTag)
	c.bits(&m.NoLocal, &m.NoAck, &m.Exclusive, &m.NoWait)
	c.table(&m.Arguments)
}

// BasicConsumeOk answers BasicConsume.
type BasicConsumeOk struct{ ConsumerTag string }

// ID implements Method.
func (*BasicConsumeOk) ID() MethodID { return IDBasicConsumeOk }

func (m *BasicConsumeOk) fields(c *codec) { c.short(&m.ConsumerTag) }

// BasicCancel ends a consumer, from either side.
type BasicCancel struct {
	ConsumerTag string
	NoWait      bool
}

// ID implements Method.
func (*BasicCancel) ID() MethodID { return IDBasicCancel }

func (m *BasicCancel) fields(c *codec) {
	c.short(&m.ConsumerTag)
	c.bits(&m.NoWait)
}

// BasicCancelOk answers BasicCancel.
type BasicCancelOk struct{ ConsumerTag string }

// ID implements Method.
func (*BasicCancelOk) ID() MethodID { return IDBasicCancelOk }

func (m *BasicCancelOk) fields(c *codec) { c.short(&m.ConsumerTag) }

// BasicPublish precedes a message to route.
type BasicPublish struct {
	Exchange   string
	RoutingKey string
	Mandatory  bool
	Immediate  bool
}

// ID implements Method.
func (*BasicPublish) ID() MethodID { return IDBasicPublish }

func (m *BasicPublish) fields(c *codec) {
	c.u16(new(uint16))
	c.short(&m.Exchange)
	c.short(&m.RoutingKey)
	c.bits(&m.Mandatory, &m.Immediate)
}

// BasicReturn precedes a mandatory message that reached no queue.
type BasicReturn struct {
	ReplyCode  uint16
	ReplyText  string
	Exchange   string
	RoutingKey string
}

// ID implements Method.
func (*BasicReturn) ID() MethodID { return IDBasicReturn }

func (m *BasicReturn) fields(c *codec) {
	c.u16(&m.ReplyCode)
	c.short(&m.ReplyText)
	c.short(&m.Exchange)
	c.short(&m.RoutingKey)
}

// BasicDeliver precedes a message for a consumer.
type BasicDeliver struct {
	ConsumerTag string
	DeliveryTag uint64
	Redelivered bool
	Exchange    string
	RoutingKey  string
}

// ID implements Method.
func (*BasicDeliver) ID() MethodID { return IDBasicDeliver }

func (m *BasicDeliver) fields(c *codec) {
	c.short(&m.ConsumerTag)
	c.u64(&m.DeliveryTag)
	c.bits(&m.Redelivered)
	c.short(&m.Exchange)
	c.short(&m.RoutingKey)
}

// BasicGet asks for one message.
type BasicGet struct {
	Queue string
	NoAck bool
}

// ID implements Method.
func (*BasicGet) ID() MethodID { return IDBasicGet }

func (m *BasicGet) fields(c *codec) {
	c.u16(new(uint16))
	c.short(&m.Queue)
	c.bits(&m.NoAck)
}

// BasicGetOk precedes the message that BasicGet asked for.
type BasicGetOk struct {
	DeliveryTag  uint64
	Redelivered  bool
	Exchange     string
	RoutingKey   string
	MessageCount uint32
}

// ID implements Method.
func (*BasicGetOk) ID() MethodID { return IDBasicGetOk }

func (m *BasicGetOk) fields(c *codec) {
	c.u64(&m.DeliveryTag)
	c.bits(&m.Redelivered)
	c.short(&m.Exchange)
	c.short(&m.RoutingKey)
	c.u32(&m.MessageCount)
}

// BasicGetEmpty answers BasicGet when no message is ready.
type BasicGetEmpty struct{}

// ID implements Method.
func (*BasicGetEmpty) ID() MethodID { return IDBasicGetEmpty }

func (*BasicGetEmpty) fields(c *codec) { c.short(new(string)) }

// BasicAck settles deliveries or confirms publishes.
type BasicAck struct {
	DeliveryTag uint64
	Multiple    bool
}

// ID implements Method.
func (*BasicAck) ID() MethodID { return IDBasicAck }

func (m *BasicAck) fields(c *codec) {
	c.u64(&m.DeliveryTag)
	c.bits(&m.Multiple)
}

// BasicReject refuses one delivery.
type BasicReject struct {
	DeliveryTag uint64
	Requeue     bool
}

// ID implements Method.
func (*BasicReject) ID() MethodID { return IDBasicReject }

func (m *BasicReject) fields(c *codec) {
	c.u64(&m.DeliveryTag)
	c.bits(&m.Requeue)
}

// BasicRecoverAsync is BasicRecover without an answer.
type BasicRecoverAsync struct{ Requeue bool }

// ID implements Method.
func (*BasicRecoverAsync) ID() MethodID { return IDBasicRecoverAsync }

func (m *BasicRecoverAsync) fields(c *codec) { c.bits(&m.Requeue) }

// BasicRecover gives back all unacknowledged deliveries.
type BasicRecover struct{ Requeue bool }

// ID implements Method.
func (*BasicRecover) ID() MethodID { return IDBasicRecover }

func (m *BasicRecover) fields(c *codec) { c.bits(&m.Requeue) }

// BasicRecoverOk answers BasicRecover.
type BasicRecoverOk struct{}

// ID implements Method.
func (*BasicRecoverOk) ID() MethodID { return IDBasicRecoverOk }

func (*BasicRecoverOk) fields(*codec) {}

// BasicNack refuses deliveries or publishes.
type BasicNack struct {
	DeliveryTag uint64
	Multiple    bool
	Requeue     bool
}

// ID implements Method.
func (*BasicNack) ID() MethodID { return IDBasicNack }

func (m *BasicNack) fields(c *codec) {
	c.u64(&m.DeliveryTag)
	c.bits(&m.Multiple, &m.Requeue)
}
