# For `promtool test rules`. A series has one value a minute.
rule_files: [alerts.yml]
tests:
  - name: a node that is down or not ready, and one that only restarts
    interval: 1m
    input_series:
      - {series: 'up{job="spliceway", instance="a"}', values: 1 0x9}
      - {series: 'up{job="spliceway", instance="b"}', values: 1 0 1x8}
      - {series: 'up{job="other", instance="c"}', values: 0x10}
      - {series: 'spliceway_ready{job="spliceway", instance="a"}', values: 0x10}
      - {series: 'spliceway_ready{job="spliceway", instance="b"}', values: 1 1 1 1 1 0 0 1}
    alert_rule_test:
      - alertname: SplicewayDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: spliceway, instance: a}
            exp_annotations: {summary: "a cannot be scraped"}
      - alertname: SplicewayNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: spliceway, instance: a}
            exp_annotations: {summary: "a is not ready; its /readyz says why"}

  - name: a controller that moves, and then is gone
    interval: 1m
    input_series:
      - {series: 'spliceway_active_controller{job="spliceway", instance="a"}', values: 1 0 0 0 0 0}
      - {series: 'spliceway_active_controller{job="spliceway", instance="b"}', values: 0 0 1 1 0 0}
    alert_rule_test:
      - alertname: SplicewayNoSingleController
        eval_time: 2m
        exp_alerts: []
      - alertname: SplicewayNoSingleController
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: spliceway}
            exp_annotations: {summary: "0 nodes lead the metadata quorum"}

  - name: every node reports offline partitions, and only leaders the others
    interval: 1m
    input_series:
      - {series: 'spliceway_offline_partitions{job="spliceway", instance="a"}', values: 2x15}
      - {series: 'spliceway_offline_partitions{job="spliceway", instance="b"}', values: 2x15}
      - {series: 'spliceway_under_min_isr_partitions{job="spliceway", instance="a"}', values: 2x15}
      - {series: 'spliceway_under_min_isr_partitions{job="spliceway", instance="b"}', values: 2x15}
      - {series: 'spliceway_under_replicated_partitions{job="spliceway", instance="a"}', values: 2x15}
      - {series: 'spliceway_under_replicated_partitions{job="spliceway", instance="b"}', values: 2x15}
    alert_rule_test:
      - alertname: SplicewayOfflinePartitions
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: spliceway}
            exp_annotations: {summary: "2 partitions cannot be read or written"}
      - alertname: SplicewayUnderMinIsr
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: spliceway}
            exp_annotations: {summary: "4 partitions have too few replicas in sync to commit"}
      - alertname: SplicewayUnderReplicated
        eval_time: 5m
        exp_alerts: []
      - alertname: SplicewayUnderReplicated
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: spliceway}
            exp_annotations: {summary: "4 partitions have a replica out of sync"}

  - name: one large shrink is no flapping
    interval: 1m
    input_series:
      - {series: 'spliceway_isr_shrinks_total{job="spliceway", instance="a"}', values: 0+1x20}
      - {series: 'spliceway_isr_shrinks_total{job="spliceway", instance="b"}', values: 0 500x19}
    alert_rule_test:
      - alertname: SplicewayIsrFlapping
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: spliceway, instance: a}
            exp_annotations: {summary: "Followers of a keep leaving the ISR"}

  - name: disks that fail or hang
    interval: 1m
    input_series:
      - {series: 'spliceway_directory_online{job="spliceway", instance="a", directory="/d"}', values: 0x3}
      - {series: 'spliceway_directory_online{job="spliceway", instance="b", directory="/d"}', values: 1x3}
      - {series: 'spliceway_directory_stalled{job="spliceway", instance="a", directory="/d"}', values: 0x3}
      - {series: 'spliceway_directory_stalled{job="spliceway", instance="b", directory="/d"}', values: 1x3}
      - {series: 'spliceway_offline_replicas{job="spliceway", instance="a"}', values: 7x3}
    alert_rule_test:
      - alertname: SplicewayDiskFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: spliceway, instance: a, directory: /d}
            exp_annotations: {summary: "/d on a has failed"}
      - alertname: SplicewayDiskStalled
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: spliceway, instance: b, directory: /d}
            exp_annotations: {summary: "/d on b is not completing writes"}
      - alertname: SplicewayOfflineReplicas
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, job: spliceway, instance: a}
            exp_annotations: {summary: "7 replicas on a are out of service"}

  - name: damage that stays, and damage that heals
    interval: 1m
    input_series:
      - {series: 'spliceway_damaged_replicas{job="spliceway", instance="a"}', values: 2x8}
      - {series: 'spliceway_damaged_replicas{job="spliceway", instance="b"}', values: 0 1 1 0x5}
      - {series: 'spliceway_repairs_total{job="spliceway", instance="a"}', values: 0x8}
      - {series: 'spliceway_repairs_total{job="spliceway", instance="b"}', values: 0 0 0 1x5}
    alert_rule_test:
      - alertname: SplicewayDamagedReplicas
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: spliceway, instance: a}
            exp_annotations: {summary: "2 replicas on a are damaged, and are not healing"}
      - alertname: SplicewayDiskCorrupting
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: spliceway, instance: b}
            exp_annotations: {summary: "b has repaired damaged files in the last day"}

  - name: a disk that is nearly full, and one that fills
    interval: 1m
    input_series:
      - {series: 'spliceway_directory_capacity_bytes{job="spliceway", instance="a", directory="/d"}', values: 1000x60}
      - {series: 'spliceway_directory_capacity_bytes{job="spliceway", instance="b", directory="/d"}', values: 1000x60}
      - {series: 'spliceway_directory_available_bytes{job="spliceway", instance="a", directory="/d"}', values: 50x60}
      - {series: 'spliceway_directory_available_bytes{job="spliceway", instance="b", directory="/d"}', values: 390-2x60}
    alert_rule_test:
      - alertname: SplicewayDiskNearlyFull
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: critical, job: spliceway, instance: a, directory: /d}
            exp_annotations: {summary: "/d on a has 5% left"}
      - alertname: SplicewayDiskFillingUp
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: spliceway, instance: b, directory: /d}
            exp_annotations: {summary: "/d on b will be full within six hours"}

  - name: one shard in trouble beside a healthy one
    interval: 1m
    input_series:
      - {series: 'spliceway_shard_responsive{job="spliceway", instance="a", shard="0"}', values: 0x25}
      - {series: 'spliceway_shard_responsive{job="spliceway", instance="a", shard="1"}', values: 1x25}
      - {series: 'spliceway_shard_busy_seconds_total{job="spliceway", instance="a", shard="0"}', values: 0+57x25}
      - {series: 'spliceway_shard_busy_seconds_total{job="spliceway", instance="a", shard="1"}', values: 0+30x25}
      - {series: 'spliceway_shard_stalled_seconds_total{job="spliceway", instance="a", shard="0"}', values: 0+6x25}
      - {series: 'spliceway_shard_stalled_seconds_total{job="spliceway", instance="a", shard="1"}', values: 0+1x25}
    alert_rule_test:
      - alertname: SplicewayShardStuck
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: spliceway, instance: a, shard: "0"}
            exp_annotations: {summary: "Shard 0 of a does not answer"}
      - alertname: SplicewayShardSaturated
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: spliceway, instance: a, shard: "0"}
            exp_annotations: {summary: "Shard 0 of a is 95% busy"}
      - alertname: SplicewayShardStalling
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: spliceway, instance: a, shard: "0"}
            exp_annotations: {summary: "Shard 0 of a stalls for 10% of the time"}

  - name: slow writes count, and long polls do not
    interval: 1m
    input_series:
      - {series: 'spliceway_request_duration_seconds_bucket{job="spliceway", instance="a", api="Produce", le="0.5"}', values: 0+90x20}
      - {series: 'spliceway_request_duration_seconds_bucket{job="spliceway", instance="a", api="Produce", le="1"}', values: 0+100x20}
      - {series: 'spliceway_request_duration_seconds_bucket{job="spliceway", instance="a", api="Produce", le="+Inf"}', values: 0+100x20}
      - {series: 'spliceway_request_duration_seconds_bucket{job="spliceway", instance="b", api="Fetch", le="0.5"}', values: 0+90x20}
      - {series: 'spliceway_request_duration_seconds_bucket{job="spliceway", instance="b", api="Fetch", le="1"}', values: 0+100x20}
      - {series: 'spliceway_request_duration_seconds_bucket{job="spliceway", instance="b", api="Fetch", le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - alertname: SplicewaySlowProduce
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: spliceway, instance: a}
            exp_annotations: {summary: "One write in a hundred to a takes over half a second"}

  - name: the broker's errors count, and the clients' do not
    interval: 1m
    input_series:
      - {series: 'spliceway_request_errors_total{job="spliceway", instance="a", api="Produce", error="NOT_ENOUGH_REPLICAS"}', values: 0+5x10}
      - {series: 'spliceway_request_errors_total{job="spliceway", instance="a", api="Produce", error="UNKNOWN_TOPIC_OR_PARTITION"}', values: 0+5x10}
    alert_rule_test:
      - alertname: SplicewayRequestsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: spliceway, instance: a, api: Produce, error: NOT_ENOUGH_REPLICAS}
            exp_annotations: {summary: "Produce on a fails with NOT_ENOUGH_REPLICAS"}

  - name: only a broker's descriptors count
    interval: 1m
    input_series:
      - {series: 'process_open_fds{job="spliceway", instance="a"}', values: 90x10}
      - {series: 'process_max_fds{job="spliceway", instance="a"}', values: 100x10}
      - {series: 'process_open_fds{job="spliceway", instance="b"}', values: 90x10}
      - {series: 'process_max_fds{job="spliceway", instance="b"}', values: 100x10}
      - {series: 'spliceway_build_info{job="spliceway", instance="a"}', values: 1x10}
    alert_rule_test:
      - alertname: SplicewayDescriptorsRunningOut
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: spliceway, instance: a}
            exp_annotations: {summary: "a uses 90% of its descriptors"}

  - name: groups that are stuck, slow, catching up or abandoned
    interval: 1m
    input_series:
      - {series: 'spliceway_group_lag_records{job="spliceway", instance="a", group="stuck", topic="t"}', values: 50x40}
      - {series: 'spliceway_group_max_lag_records{job="spliceway", instance="a", group="stuck", topic="t"}', values: 50x40}
      - {series: 'spliceway_group_committed_records{job="spliceway", instance="a", group="stuck", topic="t"}', values: 7x40}
      - {series: 'spliceway_group_members{job="spliceway", instance="a", group="stuck"}', values: 1x40}
      - {series: 'spliceway_group_lag_records{job="spliceway", instance="a", group="slow", topic="t"}', values: 20000+100x40}
      - {series: 'spliceway_group_max_lag_records{job="spliceway", instance="a", group="slow", topic="t"}', values: 20000+100x40}
      - {series: 'spliceway_group_committed_records{job="spliceway", instance="a", group="slow", topic="t"}', values: 0+10x40}
      - {series: 'spliceway_group_members{job="spliceway", instance="a", group="slow"}', values: 1x40}
      - {series: 'spliceway_group_lag_records{job="spliceway", instance="a", group="catching-up", topic="t"}', values: 90000-100x40}
      - {series: 'spliceway_group_max_lag_records{job="spliceway", instance="a", group="catching-up", topic="t"}', values: 90000-100x40}
      - {series: 'spliceway_group_committed_records{job="spliceway", instance="a", group="catching-up", topic="t"}', values: 0+200x40}
      - {series: 'spliceway_group_members{job="spliceway", instance="a", group="catching-up"}', values: 1x40}
      - {series: 'spliceway_group_lag_records{job="spliceway", instance="a", group="abandoned", topic="t"}', values: 50x40}
      - {series: 'spliceway_group_max_lag_records{job="spliceway", instance="a", group="abandoned", topic="t"}', values: 50x40}
      - {series: 'spliceway_group_committed_records{job="spliceway", instance="a", group="abandoned", topic="t"}', values: 7x40}
      - {series: 'spliceway_group_members{job="spliceway", instance="a", group="abandoned"}', values: 0x40}
    alert_rule_test:
      - alertname: SplicewayGroupStuck
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: spliceway, group: stuck, topic: t}
            exp_annotations: {summary: "Group stuck has members and lag on t, and makes no progress"}
      - alertname: SplicewayGroupFallingBehind
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, job: spliceway, group: slow, topic: t}
            exp_annotations: {summary: "Group slow keeps falling behind on t"}
