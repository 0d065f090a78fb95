package budget

import "math"

// Memory is the node's budget for work in progress. It is split so that freeing
// memory never waits for a client, and so that one kind of work cannot starve
// another. The zero Memory has no limit.
//
// Whoever needs several Pools takes them in the order of the fields.
type Memory struct {
	// Clients pays for half-received messages and open transactions.
	Clients *Allowance
	// Channels pays for open channels.
	Channels *Allowance
	// Deliveries pays for the deliveries that clients have not acknowledged.
	Deliveries *Allowance
	// Answers pays for returns, direct replies and the like that clients have not read.
	Answers *Allowance
	// ReadBuffers and WriteBuffers pay for the large socket buffers of busy connections.
	ReadBuffers, WriteBuffers *Allowance

	// Frames pays for a long frame of a connection that got no large buffer.
	Frames *Pool
	// Requests pays for HTTP requests and their answers.
	Requests *Pool
	// Writes pays for a client's large write, while it is under way.
	Writes *Pool
	// Transfers pays for work that ends without any client: dead letters, due
	// messages and moves.
	Transfers *Pool
	// Transit pays for messages on their way to quorum queues and other nodes,
	// which take about four times what is charged.
	Transit *Pool

	// Blocked counts what publishers hold while they wait for an alarm to end.
	// The alarm leaves that out, or it could wait for itself.
	Blocked *Allowance
}

// NewMemory derives the budget from the watermark. The parts are rarely full
// together, and the memory alarm stands behind them.
func NewMemory(watermark int64) Memory {
	m := Memory{
		Clients:      NewAllowance(watermark / 4),
		Channels:     NewAllowance(watermark / 2),
		Deliveries:   NewAllowance(watermark / 4),
		Answers:      NewAllowance(watermark / 8),
		ReadBuffers:  NewAllowance(watermark / 8),
		WriteBuffers: NewAllowance(watermark / 16),
		Frames:       NewPool("one frame, half of the memory watermark", watermark/16),
		Requests:     NewPool("one HTTP request, half of the memory watermark", watermark/16),
		Writes:       NewPool("one write, three quarters of the memory watermark", watermark/8),
		Transfers:    NewPool("messages on their way between queues, an eighth of the memory watermark", watermark/8),
		Transit:      NewPool("messages on their way to quorum queues, a sixteenth of the memory watermark", watermark/16),
		Blocked:      NewAllowance(math.MaxInt64),
	}
	m.Frames.largest = watermark / 2
	m.Requests.largest = watermark / 2
	m.Writes.largest = watermark / 4 * 3
	return m
}

// Usage describes each part.
func (m *Memory) Usage() []Usage {
	of := func(name string, part interface {
		Used() int64
		Limit() int64
	}) Usage {
		return Usage{Name: name, Used: part.Used(), Limit: part.Limit()}
	}
	return []Usage{
		of("clients", m.Clients), of("channels", m.Channels), of("deliveries", m.Deliveries), of("answers", m.Answers),
		of("read_buffers", m.ReadBuffers), of("write_buffers", m.WriteBuffers),
		of("frames", m.Frames), of("requests", m.Requests), of("writes", m.Writes), of("transfers", m.Transfers),
		of("transit", m.Transit),
	}
}
