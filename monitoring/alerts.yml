# Prometheus alert rules for consoomer's metrics. docs/monitoring.md explains the series.
groups:
  - name: consoomer
    rules:
      - alert: WorkerDisconnected
        expr: consoomer_worker_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.worker }} cannot reach a server. Run consoomer doctor."

      - alert: BrokerBlocked
        expr: consoomer_blocked == 1 or consoomer_outbox_blocked == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The broker takes no messages from {{ $labels.instance }}. Run rabbitmq-diagnostics alarms."

      - alert: ConnectionFlapping
        expr: increase(consoomer_reconnects_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "Transport {{ $labels.transport }} keeps losing its connection, so messages may be handled twice."

      - alert: SendsFailing
        expr: increase(consoomer_failed_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Sends on {{ $labels.transport }} have failed. The program's log says why."

      - alert: MessagesHeld
        expr: consoomer_worker_held > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.worker }} cannot retry or park messages. Check its failure transport."

      - alert: WorkerStuck
        expr: >-
          consoomer_worker_in_flight > consoomer_worker_held
          and time() - consoomer_worker_last_activity_timestamp_seconds > 900
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.worker }} has messages, and none has moved for 15 minutes."

      - alert: HandlersStuck
        expr: consoomer_worker_stuck_handlers > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Handlers of worker {{ $labels.worker }} still run after their timeout. Restart it."

      - alert: MessagesParked
        expr: increase(consoomer_worker_parked_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.worker }} has parked messages. Run consoomer failed list with --group."

      - alert: MessagesRejected
        expr: increase(consoomer_worker_rejected_total[1h]) > 0 or increase(consoomer_poisoned_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has rejected messages. Without a dead-letter exchange they are gone."

      - alert: OutboxNotRelayed
        expr: max by (job, outbox) (consoomer_outbox_active) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No relay of outbox {{ $labels.outbox }} is active. Check their connections to the database."

      - alert: OutboxBehind
        expr: max by (job, outbox) (consoomer_outbox_oldest_age_seconds) > 300
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A row of outbox {{ $labels.outbox }} has waited for over five minutes."

      - alert: OutboxRowsSetAside
        expr: max by (job, outbox) (consoomer_outbox_failed_rows) > 0
        labels: {severity: warning}
        annotations:
          summary: "The broker has refused rows of outbox {{ $labels.outbox }} for good. Run consoomer failed list."
