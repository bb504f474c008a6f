# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a topic falls silent
    interval: 30s
    input_series:
      - series: evenkeel_producer_partition_acknowledged_records_total{instance="a", topic="stops", partition="0"}
        values: 0+3000x20 60000x60
      - series: evenkeel_producer_partition_acknowledged_records_total{instance="a", topic="producer-gone", partition="0"}
        values: 0+3000x20 stale
      - series: evenkeel_producer_partition_acknowledged_records_total{instance="a", topic="handed-over", partition="0"}
        values: 0+3000x20 stale
      - series: evenkeel_producer_partition_acknowledged_records_total{instance="b", topic="handed-over", partition="0"}
        values: _x20 0+3000x60
      - series: evenkeel_producer_partition_acknowledged_records_total{instance="a", topic="restarted", partition="0"}
        values: 0+3000x20 0+3000x60
      - series: evenkeel_producer_partition_acknowledged_records_total{instance="a", topic="rarely-used", partition="0"}
        values: 0x5 3x75
    alert_rule_test:
      - {eval_time: 12m, alertname: EvenkeelTopicSilent}
      - &silent
        eval_time: 15m
        alertname: EvenkeelTopicSilent
        exp_alerts:
          - exp_labels: {topic: stops, severity: critical}
            exp_annotations: {summary: Traffic to stops has fallen to zero.}
          - exp_labels: {topic: producer-gone, severity: critical}
            exp_annotations: {summary: Traffic to producer-gone has fallen to zero.}
      - {<<: *silent, eval_time: 39m}

  - name: a topic never takes a record, while some wait
    interval: 1m
    input_series:
      - series: evenkeel_producer_partition_acknowledged_records_total{instance="a", topic="t", partition="0"}
        values: 0x10 5x10
      - series: evenkeel_producer_partition_pending_records{instance="a", topic="t", partition="0"}
        values: 0x20
      - series: evenkeel_producer_partition_spooled_records{instance="a", topic="t", partition="0"}
        values: 5x10 0x10
    alert_rule_test:
      - eval_time: 5m
        alertname: EvenkeelTopicSilent
        exp_alerts:
          - exp_labels: {topic: t, severity: critical}
            exp_annotations: {summary: Traffic to t has fallen to zero.}
      - {eval_time: 18m, alertname: EvenkeelTopicSilent}

  - name: an election passes, and a stall does not
    interval: 30s
    input_series:
      - series: evenkeel_producer_partition_stalled{job="j", instance="a", topic="t", partition="0"}
        values: 0 0 1 0 0 0 1x7 0x4
      - series: evenkeel_producer_partition_stalled{job="j", instance="a", topic="t", partition="3"}
        values: 0 0 1 0 0 0 1x7 0x4
    alert_rule_test:
      - {eval_time: 1m, alertname: EvenkeelPartitionStalled}
      - {eval_time: 2m, alertname: EvenkeelPartitionStalled}
      - eval_time: 4m
        alertname: EvenkeelPartitionStalled
        exp_alerts:
          - exp_labels: {job: j, instance: a, topic: t, severity: warning}
            exp_annotations: {summary: a cannot write to 2 of the partitions of t.}
      - {eval_time: 8m, alertname: EvenkeelPartitionStalled}

  - name: one spool grows, and others drain
    interval: 1m
    input_series:
      - series: evenkeel_producer_spooled_records{instance="grows"}
        values: 0+1000x10 9000-1000x9
      - series: evenkeel_producer_spooled_records{instance="drains"}
        values: 90000-1000x20
      - series: evenkeel_producer_spooled_records{instance="blip"}
        values: 0 0 0 500 900 0x15
    alert_rule_test:
      - {eval_time: 5m, alertname: EvenkeelSpoolGrowing}
      - eval_time: 8m
        alertname: EvenkeelSpoolGrowing
        exp_alerts:
          - exp_labels: {instance: grows, severity: warning}
            exp_annotations: {summary: The spool of grows keeps growing.}
      - {eval_time: 13m, alertname: EvenkeelSpoolGrowing}

  - name: skew is judged over all producers, and only with traffic
    interval: 1m
    input_series:
      - series: evenkeel_producer_partition_acknowledged_records_total{instance="a", topic="skewed", partition="0"}
        values: 0+9000x20
      - series: evenkeel_producer_partition_acknowledged_records_total{instance="a", topic="skewed", partition="1"}
        values: 0+1000x20
      - series: evenkeel_producer_partition_acknowledged_records_total{instance="a", topic="even", partition="0"}
        values: 0+9000x20
      - series: evenkeel_producer_partition_acknowledged_records_total{instance="a", topic="even", partition="1"}
        values: 0x20
      - series: evenkeel_producer_partition_acknowledged_records_total{instance="b", topic="even", partition="1"}
        values: 0+9000x20
      - series: evenkeel_producer_partition_acknowledged_records_total{instance="a", topic="quiet", partition="0"}
        values: 0+60x20
      - series: evenkeel_producer_partition_acknowledged_records_total{instance="a", topic="quiet", partition="1"}
        values: 0x20
    alert_rule_test:
      - {eval_time: 10m, alertname: EvenkeelTopicSkewed}
      - eval_time: 19m
        alertname: EvenkeelTopicSkewed
        exp_alerts:
          - exp_labels: {topic: skewed, severity: warning}
            exp_annotations: {summary: The busiest partition of skewed takes 1.8 times the mean.}

  - name: records are refused, and a spool starts damaged
    interval: 1m
    input_series:
      - {series: 'evenkeel_producer_not_written_records_total{instance="a"}', values: 0x15}
      - {series: 'evenkeel_producer_unknown_records_total{instance="a"}', values: 0x15}
      - {series: 'evenkeel_producer_rejected_records_total{instance="a"}', values: 0x3 1x12}
      - {series: 'evenkeel_producer_spool_damage_total{instance="a"}', values: 0x15}
      - {series: 'evenkeel_producer_spool_damage_total{instance="b"}', values: 1x15}
    alert_rule_test:
      - {eval_time: 3m, alertname: EvenkeelRecordsUndelivered}
      - eval_time: 4m
        alertname: EvenkeelRecordsUndelivered
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: a has refused or failed to deliver records.}
      - {eval_time: 12m, alertname: EvenkeelRecordsUndelivered}
      - eval_time: 1m
        alertname: EvenkeelSpoolDamaged
        exp_alerts:
          - exp_labels: {instance: b, severity: critical}
            exp_annotations: {summary: Part of the spool of b could not be read.}

  - name: one group falls behind, and another catches up
    interval: 1m
    input_series:
      - series: evenkeel_consumer_partition_lag_records{group="slow", topic="t", partition="0"}
        values: 0+500x25
      - series: evenkeel_consumer_partition_lag_records{group="recovering", topic="t", partition="0"}
        values: 90000-500x25
      - series: evenkeel_consumer_partition_lag_records{group="close", topic="t", partition="0"}
        values: 0+1x25
    alert_rule_test:
      - {eval_time: 15m, alertname: EvenkeelLagGrowing}
      - eval_time: 22m
        alertname: EvenkeelLagGrowing
        exp_alerts:
          - exp_labels: {group: slow, topic: t, severity: warning}
            exp_annotations: {summary: Group slow keeps falling behind on t.}

  - name: records are set aside, and later dealt with
    interval: 1m
    input_series:
      - {series: 'evenkeel_producer_set_aside_records{instance="a"}', values: 3x4 0x5}
    alert_rule_test:
      - eval_time: 1m
        alertname: EvenkeelRecordsSetAside
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "Kafka refused 3 of the spooled records of a, which are kept on disk."}
      - {eval_time: 6m, alertname: EvenkeelRecordsSetAside}

  - name: one sidecar is in lasting trouble, and another has a blip
    interval: 30s
    input_series:
      - {series: 'evenkeel_sidecar_batches_total{instance="full", answer="retry"}', values: 0+50x30}
      - {series: 'evenkeel_sidecar_batches_total{instance="blip", answer="retry"}', values: 0x5 40x25}
      - {series: 'evenkeel_sidecar_batches_total{instance="blip", answer="stored"}', values: 0+50x30}
      - {series: 'evenkeel_sidecar_batches_total{job="j", instance="full", answer="dropped"}', values: 0x9 1x21}
      - {series: 'evenkeel_sidecar_turned_away_total{instance="full", reason="sign_in"}', values: 0+1x30}
      - {series: 'evenkeel_sidecar_turned_away_total{instance="blip", reason="sign_in"}', values: 0 1x30}
    alert_rule_test:
      - eval_time: 6m
        alertname: EvenkeelSidecarRefusing
        exp_alerts:
          - exp_labels: {instance: full, answer: retry, severity: critical}
            exp_annotations: {summary: "The sidecar full keeps asking clients to retry, so their buffers are filling."}
      - {eval_time: 4m, alertname: EvenkeelSidecarFailing}
      - eval_time: 6m
        alertname: EvenkeelSidecarFailing
        exp_alerts:
          - exp_labels: {job: j, instance: full, severity: critical}
            exp_annotations: {summary: The sidecar full has failed or dropped batches.}
      - eval_time: 12m
        alertname: EvenkeelSidecarTurningAway
        exp_alerts:
          - exp_labels: {instance: full, reason: sign_in, severity: warning}
            exp_annotations: {summary: "The sidecar full keeps turning clients away: sign_in."}

  - name: one consumer stays paused, and another pauses briefly
    interval: 30s
    input_series:
      - {series: 'evenkeel_consumer_outage{group="down"}', values: 0x3 1x12 0x5}
      - {series: 'evenkeel_consumer_outage{group="blip"}', values: 0x9 1 1 0x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: EvenkeelConsumerOutage
        exp_alerts:
          - exp_labels: {group: down, severity: critical}
            exp_annotations: {summary: Group down has paused because its handler keeps failing.}
      - {eval_time: 10m, alertname: EvenkeelConsumerOutage}

  - name: top sees other clients, and a second copy of it counts nothing twice
    interval: 30s
    input_series:
      - {series: 'evenkeel_cluster_partition_records_total{topic="stops", partition="0"}', values: 0+3000x20 60000x60}
      - {series: 'evenkeel_cluster_partition_records_total{topic="uneven", partition="0"}', values: 0+9000x80}
      - {series: 'evenkeel_cluster_partition_records_total{topic="uneven", partition="1"}', values: 0+1000x80}
      - {series: 'evenkeel_producer_partition_acknowledged_records_total{topic="uneven", partition="1"}', values: 0+1000x80}
      - {series: 'evenkeel_cluster_lag_records{instance="a", group="slow", topic="t", partition="0"}', values: 0+250x80}
      - {series: 'evenkeel_cluster_lag_records{instance="a", group="close", topic="t", partition="0"}', values: 600+1x80}
      - {series: 'evenkeel_cluster_lag_records{instance="b", group="close", topic="t", partition="0"}', values: 600+1x80}
      - {series: 'evenkeel_cluster_lost_records{group="slow", topic="t", partition="0"}', values: 0x30 40 0x50}
    alert_rule_test:
      - eval_time: 22m
        alertname: EvenkeelTopicSilent
        exp_alerts:
          - exp_labels: {topic: stops, severity: critical}
            exp_annotations: {summary: Traffic to stops has fallen to zero.}
      - eval_time: 22m
        alertname: EvenkeelTopicSkewed
        exp_alerts:
          - exp_labels: {topic: uneven, severity: warning}
            exp_annotations: {summary: The busiest partition of uneven takes 1.8 times the mean.}
      - eval_time: 22m
        alertname: EvenkeelLagGrowing
        exp_alerts:
          - exp_labels: {group: slow, topic: t, severity: warning}
            exp_annotations: {summary: Group slow keeps falling behind on t.}
      - eval_time: 22m
        alertname: EvenkeelGroupLostRecords
        exp_alerts:
          - exp_labels: {group: slow, topic: t, severity: critical}
            exp_annotations: {summary: Records of t were deleted before group slow had committed them.}
      - {eval_time: 35m, alertname: EvenkeelGroupLostRecords}
