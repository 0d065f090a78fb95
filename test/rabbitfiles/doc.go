// Package rabbitfiles holds the inspector to the files that real RabbitMQ nodes
// write. Its tests have the build tag "rabbitmq", and start a node from each of
// the conda environments that SILTMQ_TEST_RABBITMQ lists, with spaces between them.
package rabbitfiles
