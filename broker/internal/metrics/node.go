package metrics

import (
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// Resources is the memory and the disk space of a node, in bytes.
type Resources struct {
	MemoryUsed, MemoryLimit int64
	DiskFree, DiskFreeLimit int64
	// Certificates has the end of each TLS listener's, by protocol.
	Certificates map[string]time.Time
}

// identity is the cluster that a node is in.
type identity struct{ name, id string }

func (c *Collector) readIdentity() identity {
	cluster := identity{name: c.broker.ClusterName()}
	c.broker.View(func(s *meta.State) { cluster.id = definitions.ClusterID(s) })
	return cluster
}

func (c *Collector) collectIdentity(out series, cluster *identity, endpoint string) {
	out.add(gauge, "rabbitmq_identity_info", "The node and its cluster", 1, labels{
		"rabbitmq_node": label(c.config.NodeName), "rabbitmq_cluster": cluster.name, "rabbitmq_cluster_permanent_id": cluster.id, "rabbitmq_endpoint": endpoint,
	})
	out.add(gauge, "rabbitmq_build_info", "The product, and the RabbitMQ release whose API it follows", 1, labels{
		"product_name": definitions.ProductName, "product_version": c.config.Version, "rabbitmq_version": definitions.RabbitVersion,
	})
}

func (c *Collector) collectResources(out series, r *Resources) {
	collectUse(out, "rabbitmq_", r)
	c.collectLimits(out, "rabbitmq_", r)
	for protocol, end := range r.Certificates {
		out.add(gauge, "siltmq_certificate_expiry_timestamp_seconds", "When a listener's certificate expires, in Unix time", end.Unix(), labels{"protocol": protocol})
	}
}

func collectUse(out series, prefix string, r *Resources) {
	out.gauge(prefix+"process_resident_memory_bytes", "Memory that counts towards the alarm", r.MemoryUsed)
	out.gauge(prefix+"disk_space_available_bytes", "Free space in the data directory", r.DiskFree)
	if open, _, known := FileDescriptors(); known {
		out.gauge(prefix+"process_open_fds", "File descriptors in use", open)
	}
}

func (c *Collector) collectLimits(out series, prefix string, r *Resources) {
	out.gauge(prefix+"resident_memory_limit_bytes", "Memory at which publishers are blocked", r.MemoryLimit)
	out.gauge(prefix+"disk_space_available_limit_bytes", "Free space at which publishers are blocked", r.DiskFreeLimit)
	out.gauge(prefix+"erlang_uptime_seconds", "How long the node has served, under the name that RabbitMQ's dashboards know", int64(time.Since(c.started).Seconds()))
	if limit, known := descriptorLimit(); known {
		out.gauge(prefix+"process_max_fds", "Limit of file descriptors", limit)
	}
}

func (c *Collector) collectAlarms(out series) {
	for resource, name := range map[broker.Resource]string{broker.Memory: "memory_used", broker.Disk: "free_disk_space"} {
		raised := oneIf(Alarmed(c.broker, resource))
		out.gauge("rabbitmq_alarms_"+name+"_watermark", "1 while the "+string(resource)+" alarm is raised", raised)
	}
}

// Alarmed reports whether the alarm for a resource is raised.
func Alarmed(b *broker.Broker, resource broker.Resource) bool {
	alarm := b.Alarm()
	return alarm != nil && slices.Contains(alarm.Resources, resource)
}

// FileDescriptors returns how many the process has open, and how many it may have.
func FileDescriptors() (open, limit int64, known bool) {
	entries, err := os.ReadDir("/dev/fd")
	limit, known = descriptorLimit()
	return int64(len(entries)), limit, known && err == nil
}

func descriptorLimit() (limit int64, known bool) {
	var rlimit syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &rlimit)
	return int64(rlimit.Cur), err == nil
}
