package config

import (
	"fmt"
	"slices"
	"strings"
)

// refusal covers RabbitMQ keys that it would be unsafe to pass over.
type refusal struct {
	patterns []string
	// accepted are the values that ask for what SiltMQ does anyway.
	accepted []string
	why      string
}

func refuse(patterns, accepted, why string) refusal {
	return refusal{patterns: strings.Fields(patterns), accepted: strings.Fields(accepted), why: why}
}

// check fails unless the file gives key an accepted value.
func (r refusal) check(x *expander, key string) error {
	value, err := x.key(key)
	if err != nil && len(r.accepted) > 0 {
		return fmt.Errorf("%s: %w", key, err)
	}
	if !slices.Contains(r.accepted, strings.ToLower(value.text)) {
		return fmt.Errorf("cannot honour %s: %s", key, r.why)
	}
	return nil
}

// ofTLS spells options of a TLS server for both AMQP and HTTP.
func ofTLS(options string) (patterns string) {
	for option := range strings.FieldsSeq(options) {
		patterns += " ssl_options." + option + " management.ssl." + option + " "
	}
	return patterns
}

var refusals = []refusal{
	refuse("auth_backends.NAME", "internal rabbit_auth_backend_internal", "users come only from the internal database"),
	refuse("password_hashing_module", "rabbit_password_hashing_sha256", "new passwords are hashed with SHA-256"),
	refuse("credential_validator.NAME", "rabbit_credential_validator_accept_everything", "there are no rules for passwords"),
	refuse("anonymous_login_user anonymous_login_pass", none, "there is no anonymous login"),
	refuse("default_users.NAME", "", "put further users in a definitions file"),
	refuse("ssl_cert_login_from", "common_name", "EXTERNAL takes the certificate's common name"),
	refuse(ofTLS("password")+"ssl_options.cert ssl_options.key.NAME ssl_options.psk_identity", "", "the certificate and its key must be unencrypted PEM files"),
	refuse(ofTLS("ciphers.NAME"), "", "the cipher suites are Go's defaults"),
	refuse("ssl_options.crl_check ssl_options.crl_sources.NAME", "false", "revocation lists are not checked"),
	refuse("ssl_options", none, "use the keys below ssl_options"),
	refuse("trust_store.NAME", "", "client certificates are trusted only through an authority"),
	refuse("management.listener.ssl management.listener.ssl_opts management.listener.ssl_opts.NAME", "false none", "use the keys below management.ssl"),
	refuse("management.oauth_enabled management.disable_basic_auth", "false", "the HTTP API takes only passwords"),
	refuse("management.restrictions.NAME", "false", "administrators cannot be restricted"),
	refuse("prometheus.ssl.NAME prometheus.authentication.enabled", "false", "scrape /metrics on the HTTP API's listener for TLS and login"),
	refuse("definitions.import_backend definitions.https.url", "local_filesystem local rabbit_definitions_import_local_filesystem", "definitions are loaded only from a file"),
}

// meaningless are the other keys of RabbitMQ and its plugins.
var meaningless = strings.Fields(ofTLS("client_renegotiation secure_renegotiate honor_cipher_order honor_ecc_order reuse_sessions") + `
	ssl_options.bypass_pem_cache ssl_options.dh ssl_options.dhfile ssl_options.log_alert ssl_options.log_level
	ssl_allow_poodle_attack ssl_handshake_timeout ssl_cert_login_san_index ssl_cert_login_san_type
	management.ssl.backlog management.ssl.compress management.ssl.idle_timeout management.ssl.inactivity_timeout
	management.ssl.max_keepalive management.ssl.request_timeout management.ssl.shutdown_timeout

	background_gc_enabled background_gc_target_interval cluster_exchange_limit cluster_keepalive_interval
	cluster_partition_handling cluster_queue_limit collect_statistics collect_statistics_interval
	consumer_max_per_channel default_worker_pool_size delegate_count hipe_compile initial_frame_max
	lazy_queue_explicit_gc_run_operation_threshold link_max_per_session memory_monitor_interval
	message_store_shutdown_timeout mirroring_sync_batch_size mirroring_sync_max_throughput
	mnesia_table_loading_retry_limit mnesia_table_loading_retry_timeout motd_file net_ticktime
	prevent_startup_if_node_was_reset queue_explicit_gc_run_operation_threshold queue_index_embed_msgs_below
	queue_leader_locator queue_master_locator ranch_connection_max reverse_dns_lookups session_max_per_connection
	tcp_listen_options vhost_max vhost_restart_strategy vm_memory_calculation_strategy
	vm_memory_high_watermark_paging_ratio

	definitions.hashing.algorithm definitions.skip_if_unchanged definitions.tls.NAME
	management.cors.NAME management.csp.NAME management.db_cache_multiplier management.delegate_count
	management.disable_stats management.enable_queue_totals management.headers.NAME management.hsts.NAME
	management.http.NAME management.http_log_dir management.listener.server.NAME management.login_session_timeout
	management.oauth_NAME management.rates_mode management.require_auth_for_api_reference
	management.sample_retention_policies.NAME management.tcp.NAME management_agent.NAME

	amqp1_0.NAME auth_cache.NAME auth_http.NAME auth_ldap.NAME auth_oauth2.NAME aws.NAME classic_queue.NAME
	cluster_formation.NAME cluster_partition_handling.NAME cluster_tags.NAME default_limits.NAME
	default_policies.NAME deprecated_features.NAME distribution.NAME erlang.NAME event_exchange.NAME
	exchange_types.NAME federation.NAME log.NAME message_interceptors.NAME metadata_store.NAME mqtt.NAME
	node_tags.NAME num_acceptors.NAME product.NAME prometheus.NAME queue_types.NAME quorum_queue.NAME raft.NAME
	runtime_parameters.NAME shovel.NAME socket_writer.NAME stomp.NAME stream.NAME sysmon_handler.NAME
	tcp_listen_options.NAME tracing.NAME web_amqp.NAME web_mqtt.NAME web_stomp.NAME`)

func matchesAny(patterns []string, key string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		_, ok := matchKey(pattern, key)
		return ok
	})
}
