package budget

// Memory is the node's budget for work in progress. It is split so that freeing
// memory never waits for a client. The zero Memory has no limit.
type Memory struct {
	// Clients pays for what a client holds for as long as it likes: half-received
	// messages, open transactions, requests and deliveries that it has not read.
	Clients *Pool
	// Transfers pays for work that ends without any client: a write under way,
	// dead letters, due messages and moves.
	Transfers *Pool
}

// NewMemory derives the budget from the watermark. The rest is left to queues,
// indexes, connections and the garbage collector.
func NewMemory(watermark int64) Memory {
	return Memory{
		Clients:   NewPool("clients' unfinished work, a quarter of the memory watermark", watermark/4),
		Transfers: NewPool("messages on their way between queues, an eighth of the memory watermark", watermark/8),
	}
}
