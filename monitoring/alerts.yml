# Alerts for Prometheus. Scrape each cluster as a job of its own, with a name that starts with
# "spliceway". docs/operations.md says what to do about each alert.
groups:
  - name: spliceway
    rules:
      - alert: SplicewayDown
        expr: up{job=~"spliceway.*"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"

      - alert: SplicewayNotReady
        expr: spliceway_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready; its /readyz says why"

      - alert: SplicewayNoSingleController
        expr: sum by (job) (spliceway_active_controller) != 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} nodes lead the metadata quorum"

      - alert: SplicewayOfflinePartitions
        expr: max by (job) (spliceway_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions cannot be read or written"

      - alert: SplicewayUnderMinIsr
        expr: sum by (job) (spliceway_under_min_isr_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have too few replicas in sync to commit"

      - alert: SplicewayUnderReplicated
        expr: sum by (job) (spliceway_under_replicated_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions have a replica out of sync"

      - alert: SplicewayIsrFlapping
        expr: changes(spliceway_isr_shrinks_total[30m]) >= 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Followers of {{ $labels.instance }} keep leaving the ISR"

      - alert: SplicewayDiskFailed
        expr: spliceway_directory_online == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.directory }} on {{ $labels.instance }} has failed"

      - alert: SplicewayDiskStalled
        expr: spliceway_directory_stalled == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.directory }} on {{ $labels.instance }} is not completing writes"

      - alert: SplicewayOfflineReplicas
        expr: spliceway_offline_replicas > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} replicas on {{ $labels.instance }} are out of service"

      - alert: SplicewayDamagedReplicas
        expr: spliceway_damaged_replicas > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} replicas on {{ $labels.instance }} are damaged, and are not healing"

      - alert: SplicewayDiskCorrupting
        expr: increase(spliceway_repairs_total[1d]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has repaired damaged files in the last day"

      - alert: SplicewayDiskNearlyFull
        expr: spliceway_directory_available_bytes / spliceway_directory_capacity_bytes < 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.directory }} on {{ $labels.instance }} has {{ $value | humanizePercentage }} left"

      - alert: SplicewayDiskFillingUp
        expr: |
          predict_linear(spliceway_directory_available_bytes[1h], 6 * 3600) < 0
          and spliceway_directory_available_bytes / spliceway_directory_capacity_bytes < 0.4
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.directory }} on {{ $labels.instance }} will be full within six hours"

      - alert: SplicewayShardStuck
        expr: spliceway_shard_responsive == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} does not answer"

      - alert: SplicewayShardSaturated
        expr: rate(spliceway_shard_busy_seconds_total[5m]) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} is {{ $value | humanizePercentage }} busy"

      - alert: SplicewayShardStalling
        expr: rate(spliceway_shard_stalled_seconds_total[5m]) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} of {{ $labels.instance }} stalls for {{ $value | humanizePercentage }} of the time"

      - alert: SplicewaySlowProduce
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (
            rate(spliceway_request_duration_seconds_bucket{api="Produce"}[5m])
          )) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One write in a hundred to {{ $labels.instance }} takes over half a second"

      - alert: SplicewayRequestsFailing
        expr: |
          sum by (job, instance, api, error) (rate(spliceway_request_errors_total{
            error=~"KAFKA_STORAGE_ERROR|NOT_ENOUGH_REPLICAS.*|REQUEST_TIMED_OUT|COORDINATOR_NOT_AVAILABLE|UNKNOWN_SERVER_ERROR"
          }[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.api }} on {{ $labels.instance }} fails with {{ $labels.error }}"

      - alert: SplicewayDescriptorsRunningOut
        expr: process_open_fds / process_max_fds > 0.8 and on (job, instance) spliceway_build_info
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its descriptors"

      - alert: SplicewayGroupStuck
        expr: |
          max by (job, group, topic) (spliceway_group_max_lag_records) > 10
          and max by (job, group, topic) (changes(spliceway_group_committed_records[5m])) == 0
          and on (job, group) spliceway_group_members > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} has members and lag on {{ $labels.topic }}, and makes no progress"

      - alert: SplicewayGroupFallingBehind
        expr: |
          max by (job, group, topic) (spliceway_group_lag_records) > 10000
          and max by (job, group, topic) (deriv(spliceway_group_lag_records[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} keeps falling behind on {{ $labels.topic }}"
