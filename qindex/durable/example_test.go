package durable_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/siltmq/siltmq/qindex/durable"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Append two messages, acknowledge one, and find the other after a restart.
func Example() {
	dir, err := os.MkdirTemp("", "jobs")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()

	q, err := durable.Open(dir)
	check(err)
	check(q.Append([]byte("first"), []byte("second")))
	m, err := q.Receive(context.Background())
	check(err)
	fmt.Printf("%s\n", m.Body)
	check(q.Ack(m.ID))
	check(q.Close())

	q, err = durable.Open(dir)
	check(err)
	m, err = q.Receive(context.Background())
	check(err)
	fmt.Printf("%s\n", m.Body)
	check(q.Close())
	// Output:
	// first
	// second
}
