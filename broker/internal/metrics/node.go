package metrics

import (
	"os"
	"slices"
	"syscall"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// Resources is the memory and the disk space of a node, in bytes.
type Resources struct {
	MemoryUsed, MemoryLimit int64
	DiskFree, DiskFreeLimit int64
}

func (c scrape) collectIdentity(out series) {
	var id string
	c.broker.View(func(s *meta.State) { id = definitions.ClusterID(s) })
	endpoint := "aggregated"
	if c.perObject {
		endpoint = "per-object"
	}
	out.add(prometheus.GaugeValue, "rabbitmq_identity_info", "The node and its cluster", 1, prometheus.Labels{
		"rabbitmq_node": label(c.config.NodeName), "rabbitmq_cluster": c.broker.ClusterName(), "rabbitmq_cluster_permanent_id": id, "rabbitmq_endpoint": endpoint,
	})
	out.add(prometheus.GaugeValue, "rabbitmq_build_info", "The product, and the RabbitMQ release whose API it follows", 1, prometheus.Labels{
		"product_name": definitions.ProductName, "product_version": c.config.Version, "rabbitmq_version": definitions.RabbitVersion,
	})
}

func (c scrape) collectResources(out series) {
	status := c.config.Resources()
	out.gauge("rabbitmq_process_resident_memory_bytes", "Memory that counts towards the alarm", status.MemoryUsed)
	out.gauge("rabbitmq_resident_memory_limit_bytes", "Memory at which publishers are blocked", status.MemoryLimit)
	out.gauge("rabbitmq_disk_space_available_bytes", "Free space in the data directory", status.DiskFree)
	out.gauge("rabbitmq_disk_space_available_limit_bytes", "Free space at which publishers are blocked", status.DiskFreeLimit)
	for resource, name := range map[broker.Resource]string{broker.Memory: "memory_used", broker.Disk: "free_disk_space"} {
		raised := oneIf(Alarmed(c.broker, resource))
		out.gauge("rabbitmq_alarms_"+name+"_watermark", "1 while the "+string(resource)+" alarm is raised", raised)
	}
	if open, limit, known := FileDescriptors(); known {
		out.gauge("rabbitmq_process_open_fds", "File descriptors in use", open)
		out.gauge("rabbitmq_process_max_fds", "Limit of file descriptors", limit)
	}
}

// Alarmed reports whether the alarm for a resource is raised.
func Alarmed(b *broker.Broker, resource broker.Resource) bool {
	alarm := b.Alarm()
	return alarm != nil && slices.Contains(alarm.Resources, resource)
}

// FileDescriptors returns how many the process has open, and how many it may have.
func FileDescriptors() (open, limit int64, known bool) {
	var rlimit syscall.Rlimit
	entries, err := os.ReadDir("/dev/fd")
	if err != nil || syscall.Getrlimit(syscall.RLIMIT_NOFILE, &rlimit) != nil {
		return 0, 0, false
	}
	return int64(len(entries)), int64(rlimit.Cur), true
}
