package rabbitmq

import "fmt"

// Kind says why something could not be read.
type Kind string

// The kinds of problem.
const (
	// Damaged bytes are not what RabbitMQ wrote, or the disk will not return them.
	Damaged Kind = "damaged"
	// Missing messages are in only one of an index and a store, as a kill leaves some. RabbitMQ drops them when it starts.
	Missing Kind = "missing"
	// Unsupported data may be sound, but has a form that this package does not read.
	Unsupported Kind = "unsupported"
)

// Problem is something that could not be read.
type Problem struct {
	Kind Kind
	// File is relative to the node's directory.
	File   string
	Offset int64
	// Reason may hold bytes from the files, unescaped.
	Reason string
}

func problem(kind Kind, format string, args ...any) *Problem {
	return &Problem{Kind: kind, Reason: fmt.Sprintf(format, args...)}
}

func (p *Problem) at(file string, offset int64) *Problem {
	p.File = file
	p.Offset = offset
	return p
}
