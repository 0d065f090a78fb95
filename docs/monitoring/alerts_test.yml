# Unit tests of the rules: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a node that stays down, and not one that restarts or is of another job
    interval: 1m
    input_series:
      - {series: 'up{job="siltmq", instance="n1"}', values: 1 0x5}
      - {series: 'up{job="siltmq", instance="n2"}', values: 1 0 1x5}
      - {series: 'up{job="other", instance="x"}', values: 0x6}
    promql_expr_test:
      - {eval_time: 1m, expr: 'ALERTS{alertname="SiltMQNodeDown", alertstate="firing"}', exp_samples: []}
      - eval_time: 2m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQNodeDown", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", instance="n1", severity="critical"}', value: 1}]

  - name: a lost peer is one alert
    interval: 1m
    input_series:
      - {series: 'siltmq_cluster_peer_up{job="siltmq", instance="n1", peer="n3"}', values: 0x5}
      - {series: 'siltmq_cluster_peer_up{job="siltmq", instance="n2", peer="n3"}', values: 0x5}
      - {series: 'siltmq_cluster_peer_up{job="siltmq", instance="n1", peer="n2"}', values: 1x5}
    promql_expr_test:
      - eval_time: 2m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQPeerLost", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", peer="n3", severity="warning"}', value: 1}]

  - name: a minority, and a hung disk
    interval: 1m
    input_series:
      - {series: 'siltmq_cluster_has_majority{job="siltmq", instance="n1"}', values: 1 0x3 1}
      - {series: 'siltmq_node_live{job="siltmq", instance="n1"}', values: 1 0x3 1}
    promql_expr_test:
      - eval_time: 3m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQNoMajority", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", instance="n1", severity="critical"}', value: 1}]
      - {eval_time: 5m, expr: 'ALERTS{alertname="SiltMQNoMajority", alertstate="firing"}', exp_samples: []}
      - eval_time: 3m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQNodeStuck", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", instance="n1", severity="critical"}', value: 1}]
      - {eval_time: 5m, expr: 'ALERTS{alertname="SiltMQNodeStuck", alertstate="firing"}', exp_samples: []}

  - name: a node that is left drained
    interval: 1m
    input_series:
      - {series: 'siltmq_node_not_ready{job="siltmq", instance="n1", reason="drained"}', values: 1x20}
      - {series: 'siltmq_node_not_ready{job="siltmq", instance="n1", reason="stuck"}', values: 1x20}
    promql_expr_test:
      - {eval_time: 10m, expr: 'ALERTS{alertname="SiltMQNodeNotReady", alertstate="firing"}', exp_samples: []}
      - eval_time: 16m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQNodeNotReady", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", instance="n1", reason="drained", severity="warning"}', value: 1}]

  - name: an upgrade that is not finished
    interval: 1m
    input_series:
      - {series: 'rabbitmq_build_info{job="siltmq", instance="n1", product_name="SiltMQ", product_version="1"}', values: 1x400}
      - {series: 'rabbitmq_build_info{job="siltmq", instance="n2", product_name="SiltMQ", product_version="2"}', values: 1x400}
    promql_expr_test:
      - {eval_time: 5h, expr: 'ALERTS{alertname="SiltMQMixedVersions", alertstate="firing"}', exp_samples: []}
      - eval_time: 361m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQMixedVersions", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", severity="warning"}', value: 1}]

  - name: a disk is low and then full
    interval: 1m
    input_series:
      - {series: 'rabbitmq_disk_space_available_bytes{job="siltmq", instance="n1"}', values: 9000 1500x7 500x5}
      - {series: 'rabbitmq_disk_space_available_limit_bytes{job="siltmq", instance="n1"}', values: 1000x14}
      - {series: 'rabbitmq_alarms_free_disk_space_watermark{job="siltmq", instance="n1"}', values: 0x8 1x5}
    promql_expr_test:
      - eval_time: 7m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQDiskLow", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", instance="n1", severity="warning"}', value: 1}]
      - {eval_time: 7m, expr: 'ALERTS{alertname="SiltMQDiskFull", alertstate="firing"}', exp_samples: []}
      - {eval_time: 11m, expr: 'ALERTS{alertname="SiltMQDiskLow", alertstate="firing"}', exp_samples: []}
      - eval_time: 11m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQDiskFull", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", instance="n1", severity="critical"}', value: 1}]

  - name: memory and sockets run out
    interval: 1m
    input_series:
      - {series: 'rabbitmq_alarms_memory_used_watermark{job="siltmq", instance="n1"}', values: 0 1x9}
      - {series: 'siltmq_descriptor_budget_used{job="siltmq", instance="n1", use="amqp"}', values: 10 95x9}
      - {series: 'siltmq_descriptor_budget_limit{job="siltmq", instance="n1", use="amqp"}', values: 100x10}
    promql_expr_test:
      - {eval_time: 0m, expr: 'ALERTS{alertname="SiltMQMemoryAlarm", alertstate="firing"}', exp_samples: []}
      - eval_time: 3m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQMemoryAlarm", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", instance="n1", severity="critical"}', value: 1}]
      - {eval_time: 5m, expr: 'ALERTS{alertname="SiltMQSocketsLow", alertstate="firing"}', exp_samples: []}
      - eval_time: 7m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQSocketsLow", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", instance="n1", use="amqp", severity="warning"}', value: 1}]

  - name: a certificate has a day left, and another two months
    interval: 1m
    input_series:
      - {series: 'siltmq_certificate_expiry_timestamp_seconds{job="siltmq", instance="n1", protocol="https"}', values: 86400x70}
      - {series: 'siltmq_certificate_expiry_timestamp_seconds{job="siltmq", instance="n1", protocol="amqp/ssl"}', values: 5184000x70}
    promql_expr_test:
      - eval_time: 65m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQCertificateExpiring", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", instance="n1", protocol="https", severity="warning"}', value: 1}]

  - name: damage is told for an hour
    interval: 1m
    input_series:
      - {series: 'siltmq_store_lost_messages_total{job="siltmq", instance="n1"}', values: 0x90}
      - {series: 'siltmq_store_mended_messages_total{job="siltmq", instance="n1"}', values: 0x4 1x85}
      - {series: 'siltmq_store_mended_bytes_total{job="siltmq", instance="n1"}', values: 0x90}
      - {series: 'siltmq_store_rebuilt_indexes_total{job="siltmq", instance="n1"}', values: 0x90}
      - {series: 'siltmq_store_set_aside_files_total{job="siltmq", instance="n1"}', values: 0x90}
      - {series: 'rabbitmq_erlang_uptime_seconds{job="siltmq", instance="n1"}', values: 90000+60x90}
    promql_expr_test:
      - {eval_time: 3m, expr: 'ALERTS{alertname="SiltMQDamage", alertstate="firing"}', exp_samples: []}
      - eval_time: 6m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQDamage", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", instance="n1", severity="critical"}', value: 1}]
      - {eval_time: 80m, expr: 'ALERTS{alertname="SiltMQDamage", alertstate="firing"}', exp_samples: []}

  - name: so is damage that was found at start-up
    interval: 1m
    input_series:
      - {series: 'siltmq_store_lost_messages_total{job="siltmq", instance="n1"}', values: 0x90}
      - {series: 'siltmq_store_mended_messages_total{job="siltmq", instance="n1"}', values: 1x90}
      - {series: 'siltmq_store_mended_bytes_total{job="siltmq", instance="n1"}', values: 0x90}
      - {series: 'siltmq_store_rebuilt_indexes_total{job="siltmq", instance="n1"}', values: 0x90}
      - {series: 'siltmq_store_set_aside_files_total{job="siltmq", instance="n1"}', values: 0x90}
      - {series: 'rabbitmq_erlang_uptime_seconds{job="siltmq", instance="n1"}', values: 0+60x90}
    promql_expr_test:
      - eval_time: 1m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQDamage", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", instance="n1", severity="critical"}', value: 1}]
      - {eval_time: 80m, expr: 'ALERTS{alertname="SiltMQDamage", alertstate="firing"}', exp_samples: []}

  - name: what the scrub found is told while it is queued, and what it rewrote for an hour
    interval: 1m
    input_series:
      - {series: 'siltmq_store_damaged_messages{job="siltmq", instance="n1"}', values: 0 2x79 0x10}
      - {series: 'siltmq_store_scrub_rewritten_total{job="siltmq", instance="n2"}', values: 0x4 1x85}
    promql_expr_test:
      - eval_time: 6m
        expr: 'count(ALERTS{alertname="SiltMQDamage", alertstate="firing"})'
        exp_samples: [{labels: '{}', value: 2}]
      - eval_time: 75m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQDamage", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", instance="n1", severity="critical"}', value: 1}]
      - {eval_time: 88m, expr: 'ALERTS{alertname="SiltMQDamage", alertstate="firing"}', exp_samples: []}

  - name: only drops that nobody asked for
    interval: 1m
    input_series:
      - {series: 'siltmq_messages_dropped_total{job="siltmq", instance="n1", reason="expired"}', values: 0+9x5}
      - {series: 'siltmq_messages_dropped_total{job="siltmq", instance="n1", reason="dead_letter_cycle"}', values: 0 0 1x3}
    promql_expr_test:
      - {eval_time: 1m, expr: 'ALERTS{alertname="SiltMQMessagesDropped", alertstate="firing"}', exp_samples: []}
      - eval_time: 3m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQMessagesDropped", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", instance="n1", reason="dead_letter_cycle", severity="warning"}', value: 1}]

  - name: a queue is down only if no node serves it
    interval: 1m
    input_series:
      - {series: 'siltmq_queue_up{job="siltmq", instance="n1", vhost="/", queue="orders"}', values: 0x9}
      - {series: 'siltmq_queue_up{job="siltmq", instance="n2", vhost="/", queue="orders"}', values: 1x4 0x4}
    promql_expr_test:
      - {eval_time: 4m, expr: 'ALERTS{alertname="SiltMQQueueDown", alertstate="firing"}', exp_samples: []}
      - eval_time: 7m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQQueueDown", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", vhost="/", queue="orders", severity="critical"}', value: 1}]

  - name: a queue stays at risk through a change of leader
    interval: 1m
    input_series:
      - {series: 'siltmq_queue_replicas_missing{job="siltmq", instance="n1", vhost="/", queue="orders"}', values: 1x5 stale}
      - {series: 'siltmq_queue_replicas_missing{job="siltmq", instance="n2", vhost="/", queue="orders"}', values: _x6 1x9}
    promql_expr_test:
      - {eval_time: 9m, expr: 'ALERTS{alertname="SiltMQQueueAtRisk", alertstate="firing"}', exp_samples: []}
      - eval_time: 11m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQQueueAtRisk", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", vhost="/", queue="orders", severity="warning"}', value: 1}]

  - name: a replica falls behind
    interval: 1m
    input_series:
      - {series: 'siltmq_queue_replica_lag_entries{job="siltmq", instance="n1", vhost="/", queue="orders", replica="n2"}', values: 20000x20}
      - {series: 'siltmq_queue_replica_lag_entries{job="siltmq", instance="n1", vhost="/", queue="orders", replica="n3"}', values: 40x20}
    promql_expr_test:
      - eval_time: 16m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQReplicaLagging", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", vhost="/", queue="orders", replica="n2", severity="warning"}', value: 1}]

  - name: a queue has no consumer, and another is polled
    interval: 1m
    input_series:
      - {series: 'siltmq_queue_unconsumed_seconds{job="siltmq", instance="n1", vhost="/", queue="orders"}', values: 0+60x15}
      - {series: 'siltmq_queue_delivered_total{job="siltmq", instance="n1", vhost="/", queue="orders"}', values: 7x15}
      - {series: 'siltmq_queue_unconsumed_seconds{job="siltmq", instance="n1", vhost="/", queue="polled"}', values: 900x15}
      - {series: 'siltmq_queue_delivered_total{job="siltmq", instance="n1", vhost="/", queue="polled"}', values: 0+1x15}
    promql_expr_test:
      - {eval_time: 10m, expr: 'ALERTS{alertname="SiltMQQueueUnconsumed", alertstate="firing"}', exp_samples: []}
      - eval_time: 12m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQQueueUnconsumed", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", vhost="/", queue="orders", severity="warning"}', value: 1}]

  - name: the totals of /metrics are enough for that
    interval: 1m
    input_series:
      - {series: 'siltmq_queue_unconsumed_seconds{job="siltmq", instance="n1"}', values: 0+60x15}
    promql_expr_test:
      - eval_time: 12m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQQueueUnconsumed", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", severity="warning"}', value: 1}]

  - name: consumers fall behind
    interval: 1m
    input_series:
      - {series: 'siltmq_queue_oldest_message_age_seconds{job="siltmq", instance="n1", vhost="/", queue="orders"}', values: 7200x12}
      - {series: 'rabbitmq_queue_consumers{job="siltmq", instance="n1", vhost="/", queue="orders"}', values: 0x4 2x7}
    promql_expr_test:
      - {eval_time: 6m, expr: 'ALERTS{alertname="SiltMQQueueBehind", alertstate="firing"}', exp_samples: []}
      - eval_time: 11m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQQueueBehind", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", vhost="/", queue="orders", severity="warning"}', value: 1}]

  - name: what a cut-off node last knew of a queue raises nothing, until no node has a majority
    interval: 1m
    input_series:
      - {series: 'siltmq_cluster_has_majority{job="siltmq", instance="n1"}', values: 1x20 stale}
      - {series: 'siltmq_cluster_has_majority{job="siltmq", instance="n3"}', values: 0x40}
      - {series: 'siltmq_cluster_has_majority{job="siltmq-other", instance="x"}', values: 1x40}
      - {series: 'siltmq_queue_unconsumed_seconds{job="siltmq", instance="n3", vhost="/", queue="idle"}', values: 900x40}
      - {series: 'siltmq_queue_oldest_message_age_seconds{job="siltmq", instance="n3", vhost="/", queue="orders"}', values: 7200x40}
      - {series: 'rabbitmq_queue_consumers{job="siltmq", instance="n3", vhost="/", queue="orders"}', values: 1x40}
      - {series: 'siltmq_queue_replicas_missing{job="siltmq", instance="n3", vhost="/", queue="orders"}', values: 2x40}
      - {series: 'siltmq_queue_replica_lag_entries{job="siltmq", instance="n3", vhost="/", queue="orders", replica="n2"}', values: 20000x40}
    promql_expr_test:
      - {eval_time: 20m, expr: 'ALERTS{queue!="", alertstate="firing"}', exp_samples: []}
      - {eval_time: 40m, expr: 'count(ALERTS{queue!="", alertstate="firing"})', exp_samples: [{labels: '{}', value: 4}]}

  - name: a link fails, unless another node runs it
    interval: 1m
    input_series:
      - {series: 'siltmq_link_state{job="siltmq", instance="n1", kind="shovel", vhost="/", link="out", state="running"}', values: 0x9}
      - {series: 'siltmq_link_state{job="siltmq", instance="n1", kind="shovel", vhost="/", link="out", state="stranded"}', values: 1x9}
      - {series: 'siltmq_link_state{job="siltmq", instance="n2", kind="shovel", vhost="/", link="out", state="running"}', values: 1x4 0x4}
    promql_expr_test:
      - {eval_time: 4m, expr: 'ALERTS{alertname="SiltMQLinkFailing", alertstate="firing"}', exp_samples: []}
      - eval_time: 8m
        expr: 'sum without (alertname, alertstate) (ALERTS{alertname="SiltMQLinkFailing", alertstate="firing"})'
        exp_samples: [{labels: '{job="siltmq", kind="shovel", vhost="/", link="out", severity="warning"}', value: 1}]
