# Prometheus rules for evenkeel's metrics. They need a scrape every 30 s or sooner.
groups:
  - name: evenkeel
    rules:
      # What "top --metrics" reads from the cluster covers every client, so it comes first.
      # Otherwise it is the sum over all producers, since one alone may rightly be idle or uneven.
      - record: topic_partition:evenkeel_acknowledged_records:rate2m
        expr: |
          max by (topic, partition) (rate(evenkeel_cluster_partition_records_total[2m]))
          or
          sum by (topic, partition) (rate(evenkeel_producer_partition_acknowledged_records_total[2m]))

      - record: group_topic:evenkeel_lag_records:sum
        expr: |
          sum by (group, topic) (max by (group, topic, partition) (evenkeel_cluster_lag_records))
          or
          sum by (group, topic) (evenkeel_consumer_partition_lag_records)

      - record: topic:evenkeel_acknowledged_records:rate2m
        expr: sum by (topic) (topic_partition:evenkeel_acknowledged_records:rate2m)

      # "unless > 0" rather than "== 0", so that it fires when the producers are gone too.
      - alert: EvenkeelTopicSilent
        expr: |
          (
            avg_over_time(topic:evenkeel_acknowledged_records:rate2m[6h]) > 1
            or
            sum by (topic) (evenkeel_producer_partition_pending_records + evenkeel_producer_partition_spooled_records) > 0
          )
          unless topic:evenkeel_acknowledged_records:rate2m > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Traffic to {{ $labels.topic }} has fallen to zero.

      - alert: EvenkeelPartitionStalled
        expr: sum by (job, instance, topic) (evenkeel_producer_partition_stalled) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot write to {{ $value }} of the partitions of {{ $labels.topic }}."

      - alert: EvenkeelSpoolGrowing
        expr: evenkeel_producer_spooled_records > evenkeel_producer_spooled_records offset 2m
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The spool of {{ $labels.instance }} keeps growing.

      # Below 10 records a second for each partition, chance alone is uneven.
      - alert: EvenkeelTopicSkewed
        expr: |
          max by (topic) (topic_partition:evenkeel_acknowledged_records:rate2m)
          /
          (avg by (topic) (topic_partition:evenkeel_acknowledged_records:rate2m) > 10)
          > 1.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The busiest partition of {{ $labels.topic }} takes {{ $value | printf "%.1f" }} times the mean.

      - alert: EvenkeelRecordsUndelivered
        expr: |
          increase(evenkeel_producer_not_written_records_total[5m])
          + increase(evenkeel_producer_unknown_records_total[5m])
          + increase(evenkeel_producer_rejected_records_total[5m])
          > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has refused or failed to deliver records."

      # Damage is mostly found at the start, before the first scrape, so increase() would miss it.
      - alert: EvenkeelSpoolDamaged
        expr: evenkeel_producer_spool_damage_total > 0
        labels:
          severity: critical
        annotations:
          summary: Part of the spool of {{ $labels.instance }} could not be read.

      - alert: EvenkeelLagGrowing
        expr: group_topic:evenkeel_lag_records:sum > group_topic:evenkeel_lag_records:sum offset 5m > 1000
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Group {{ $labels.group }} keeps falling behind on {{ $labels.topic }}.

      # The figure lasts only until the group commits again, which may be within one scrape.
      - alert: EvenkeelGroupLostRecords
        expr: max by (group, topic) (max_over_time(evenkeel_cluster_lost_records[15m])) > 0
        labels:
          severity: critical
        annotations:
          summary: Records of {{ $labels.topic }} were deleted before group {{ $labels.group }} had committed them.

      # Like damage, this can happen before the first scrape. It lasts until the records are dealt with.
      - alert: EvenkeelRecordsSetAside
        expr: evenkeel_producer_set_aside_records > 0
        labels:
          severity: critical
        annotations:
          summary: Kafka refused {{ $value }} of the spooled records of {{ $labels.instance }}, which are kept on disk.

      - alert: EvenkeelSidecarRefusing
        expr: rate(evenkeel_sidecar_batches_total{answer="retry"}[2m]) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: The sidecar {{ $labels.instance }} keeps asking clients to retry, so their buffers are filling.

      - alert: EvenkeelSidecarFailing
        expr: sum by (job, instance) (increase(evenkeel_sidecar_batches_total{answer=~"failed|dropped"}[5m])) > 0
        labels:
          severity: critical
        annotations:
          summary: The sidecar {{ $labels.instance }} has failed or dropped batches.

      - alert: EvenkeelSidecarTurningAway
        expr: increase(evenkeel_sidecar_turned_away_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The sidecar {{ $labels.instance }} keeps turning clients away: {{ $labels.reason }}."

      - alert: EvenkeelConsumerOutage
        expr: avg_over_time(evenkeel_consumer_outage[2m]) > 0.9
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Group {{ $labels.group }} has paused because its handler keeps failing.
