package ctl

import (
	"encoding/json"
	"fmt"
)

func printStoreStatus(c *call) error {
	var store object
	if err := c.get("store", &store); err != nil {
		return err
	}
	if c.wantsJSON() {
		c.line(jsonText(store))
		return nil
	}
	count := func(label, path string) string { return label + ": " + cellText(field(store, path)) }
	size := func(label, path string) string { return label + ": " + bytesText(int64(number(store, path))) }
	c.inform("Status of the message store ...")
	printSection(c, "Space", count("Files", "files"), size("On disk", "file_bytes"), size("Live", "live_bytes"),
		size("Saved by sharing", "bytes_saved_by_sharing"), size("Saved by compression", "bytes_saved_by_compression"))
	if number(store, "messages_kept") > 0 {
		printSection(c, "Of the live, kept for a rewind or an undo", count("Messages", "messages_kept"), size("Bodies", "message_bytes_kept"))
	}
	printSection(c, "Writes since start-up", size("Written", "written_bytes"), count("Checkpoints", "checkpoints"), count("Syncs", "sync.count"),
		fmt.Sprintf("Mean sync: %.3f ms", 1000*number(store, "sync.seconds")/max(number(store, "sync.count"), 1)))
	printSection(c, "Garbage collection", count("Deleted", "gc.deleted"), count("Truncated", "gc.truncated"), count("Compacted", "gc.compacted"),
		size("Copied", "gc.copied_bytes"), size("Freed", "gc.freed_bytes"))
	printSection(c, "Damage", count("Lost messages", "damage.lost_messages"), count("Rebuilt indexes", "damage.rebuilt_indexes"))
	if store["scrub"] != nil { // release 0.1 has none
		printSection(c, "Scrub", describeScrub(store["scrub"])...)
	}
	var holders []string
	queues, _ := store["queues"].([]any)
	for _, q := range queues {
		var kept string
		if number(q, "messages_kept") > 0 {
			kept = fmt.Sprintf("; %v more kept, %s", field(q, "messages_kept"), bytesText(int64(number(q, "message_bytes_kept"))))
		}
		holders = append(holders, fmt.Sprintf("Queue '%v' in vhost '%v': %v messages, %s ready, %s unacknowledged%s",
			field(q, "name"), field(q, "vhost"), field(q, "messages"), bytesText(int64(number(q, "message_bytes_ready"))),
			bytesText(int64(number(q, "message_bytes_unacknowledged"))), kept))
	}
	printSection(c, "Largest queues", holders...)
	if number(store, "deleted_queues.queues") > 0 {
		printSection(c, "Deleted, and kept for an undo", count("Queues", "deleted_queues.queues"), count("Messages", "deleted_queues.messages"),
			size("Bodies", "deleted_queues.message_bytes"))
	}
	return nil
}

// number returns a numeric field, or 0.
func number(item any, path string) float64 {
	text, _ := field(item, path).(json.Number)
	n, _ := text.Float64()
	return n
}
