# Prometheus alert rules for SiltMQ. README.md says how to scrape for them.
#
# A cluster is one job, whose name contains "siltmq". An alert on a queue is joined over the
# cluster's nodes, so that it goes on firing when another node takes the queue's series over.
groups:
  - name: siltmq-nodes
    rules:
      - alert: SiltMQNodeDown
        expr: up{job=~".*siltmq.*"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} does not answer scrapes.'
          description: Start it, and read its log if it does not come back.

      - alert: SiltMQPeerLost
        expr: count by (namespace, job, peer) (siltmq_cluster_peer_up == 0)
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} of the other nodes cannot reach {{ $labels.peer }}.'
          description: If it runs, look at its disk and at the network. "siltmq ctl doctor" tells which.

      - alert: SiltMQNoMajority
        expr: siltmq_cluster_has_majority == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} is out of touch with a majority of its cluster.'
          description: Nothing can be published or declared through it. Start the missing nodes, or mend the network.

      - alert: SiltMQNodeStuck
        expr: siltmq_node_live == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: 'The disk of {{ $labels.instance }} does not answer.'
          description: Look at the kernel's log and the volume. The node resumes by itself once the disk answers.

      - alert: SiltMQNodeNotReady
        expr: siltmq_node_not_ready{reason!~"stuck|minority"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} is still {{ $labels.reason }}.'
          description: Read its log. If it is drained and its maintenance is over, run "siltmq ctl revive".

      - alert: SiltMQMixedVersions
        expr: count by (namespace, job) (count by (namespace, job, product_version) (rabbitmq_build_info{product_name="SiltMQ"})) > 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: 'The nodes of {{ $labels.job }} run {{ $value }} different releases.'
          description: Finish the upgrade, one node at a time.

  - name: siltmq-resources
    rules:
      - alert: SiltMQDiskFull
        expr: rabbitmq_alarms_free_disk_space_watermark{job=~".*siltmq.*"} == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: 'The disk of {{ $labels.instance }} is full, and its publishers are blocked.'
          description: Consume or purge the longest queues, or give the disk more room.

      - alert: SiltMQDiskLow
        expr: |
          rabbitmq_disk_space_available_bytes{job=~".*siltmq.*"} < 2 * rabbitmq_disk_space_available_limit_bytes
          unless rabbitmq_alarms_free_disk_space_watermark == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The disk of {{ $labels.instance }} has only {{ $value | humanize1024 }}B free.'
          description: Consume or purge the longest queues, or give the disk more room.

      - alert: SiltMQMemoryAlarm
        expr: rabbitmq_alarms_memory_used_watermark{job=~".*siltmq.*"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} is out of memory, and its publishers are blocked.'
          description: Lower the consumers' prefetch, close idle connections, or raise the memory limit.

      - alert: SiltMQSocketsLow
        expr: siltmq_descriptor_budget_used{use="amqp"} / siltmq_descriptor_budget_limit >= 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its sockets for clients.'
          description: Find the clients that leak connections, or raise the limit of open files.

      - alert: SiltMQCertificateExpiring
        expr: siltmq_certificate_expiry_timestamp_seconds - time() < 28 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: 'The {{ $labels.protocol }} certificate of {{ $labels.instance }} has less than four weeks left.'
          description: Put a renewed certificate and key in place of its files.

  - name: siltmq-messages
    rules:
      - record: instance:siltmq_store_damage:total
        expr: |
          siltmq_store_lost_messages_total + siltmq_store_mended_messages_total + siltmq_store_mended_bytes_total
          + siltmq_store_rebuilt_indexes_total + siltmq_store_set_aside_files_total

      # Damage that is found at start-up is counted before the first scrape, and so shows no increase.
      - alert: SiltMQDamage
        expr: |
          increase(instance:siltmq_store_damage:total[1h]) > 0
          or instance:siltmq_store_damage:total > 0 and rabbitmq_erlang_uptime_seconds < 3600
          or siltmq_store_damaged_messages > 0
          or increase(siltmq_store_scrub_rewritten_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} has found damaged records on its disk.'
          description: Its log says whether messages were lost or mended. Check the disk, and run "siltmq inspect verify".

      # These are the reasons that nobody asks for with a limit, a purge or a rejection.
      - alert: SiltMQMessagesDropped
        expr: increase(siltmq_messages_dropped_total{reason=~"damaged|delivery_limit|dead_letter_.*|delayed_unroutable|.*_backlog"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} has dropped messages: {{ $labels.reason }}.'
          description: Its log names the queues.

      # A node that is cut off from a majority that runs. It goes on reporting the others' queues as it last knew them.
      - record: instance:siltmq_cluster:cut_off
        expr: siltmq_cluster_has_majority == 0 and on (namespace, job) siltmq_cluster_has_majority == 1

      - alert: SiltMQQueueDown
        expr: max by (namespace, job, vhost, queue) (siltmq_queue_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: 'No node serves {{ or $labels.queue "a queue" }}.'
          description: Bring back its node, or a majority of its replicas. "siltmq ctl doctor" names them.

      - alert: SiltMQQueueAtRisk
        expr: |
          max by (namespace, job, vhost, queue) (
            siltmq_queue_replicas_missing
            unless on (namespace, job, instance) instance:siltmq_cluster:cut_off
          ) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ or $labels.queue "A queue" }} lacks {{ $value }} of its replicas.'
          description: Bring their nodes back, or let them catch up, before you stop another node.

      - alert: SiltMQReplicaLagging
        expr: |
          max by (namespace, job, vhost, queue, replica) (
            siltmq_queue_replica_lag_entries
            unless on (namespace, job, instance) instance:siltmq_cluster:cut_off
          ) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'A replica of {{ or $labels.queue "a queue" }} is {{ $value }} entries behind.'
          description: Look at its node's disk, and at the network.

      # A queue that is polled has no consumer either, and its deliveries tell it apart.
      - alert: SiltMQQueueUnconsumed
        expr: |
          max by (namespace, job, vhost, queue) (
            siltmq_queue_unconsumed_seconds unless rate(siltmq_queue_delivered_total[5m]) > 0
            unless on (namespace, job, instance) instance:siltmq_cluster:cut_off
          ) > 600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: '{{ or $labels.queue "A queue" }} has no consumer, and a message has waited for {{ $value | humanizeDuration }}.'
          description: Start its consumers. If nobody needs it, delete it or give it a length limit.

      - alert: SiltMQQueueBehind
        expr: |
          max by (namespace, job, vhost, queue) (
            siltmq_queue_oldest_message_age_seconds{queue!=""} and rabbitmq_queue_consumers > 0
            unless on (namespace, job, instance) instance:siltmq_cluster:cut_off
          ) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.queue }} has consumers, and yet a message has waited for {{ $value | humanizeDuration }}.'
          description: Add consumers, or find the one that holds a message and does not acknowledge it.

      - alert: SiltMQLinkFailing
        expr: max by (namespace, job, kind, vhost, link) (siltmq_link_state{state=~"running|finished"}) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: 'The {{ $labels.kind }} link {{ $labels.link }} moves no messages.'
          description: '"siltmq ctl doctor" gives its last error. Its messages wait at the source.'
