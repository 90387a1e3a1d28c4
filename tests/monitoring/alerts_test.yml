# For promtool. Each alert is quiet at the times that expect none, and fires at the last.
rule_files: [../../monitoring/alerts.yml]
tests:
  - name: WorkerDisconnected
    interval: 1m
    input_series:
      - {series: 'consoomer_worker_connected{worker="mail"}', values: '1 0 1 0x5'}
    alert_rule_test:
      - {alertname: WorkerDisconnected, eval_time: 2m}
      - {alertname: WorkerDisconnected, eval_time: 4m}
      - alertname: WorkerDisconnected
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, worker: mail}
            exp_annotations:
              summary: Worker mail cannot reach a server. Run consoomer doctor.

  - name: BrokerBlocked
    interval: 1m
    input_series:
      - {series: 'consoomer_blocked{instance="a"}', values: '0 0 1x5'}
      - {series: 'consoomer_outbox_blocked{instance="b"}', values: '0x7'}
    alert_rule_test:
      - {alertname: BrokerBlocked, eval_time: 2m}
      - alertname: BrokerBlocked
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: The broker takes no messages from a. Run rabbitmq-diagnostics alarms.

  - name: ConnectionFlapping
    interval: 1m
    input_series:
      - {series: 'consoomer_reconnects_total{transport="orders"}', values: '0 1x15 2+1x10'}
    alert_rule_test:
      - {alertname: ConnectionFlapping, eval_time: 15m}
      - alertname: ConnectionFlapping
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning, transport: orders}
            exp_annotations:
              summary: Transport orders keeps losing its connection, so messages may be handled twice.

  - name: SendsFailing
    interval: 1m
    input_series:
      - {series: 'consoomer_failed_total{transport="orders"}', values: '3 3 0 0 1x20'}
    alert_rule_test:
      - {alertname: SendsFailing, eval_time: 3m}
      - {alertname: SendsFailing, eval_time: 20m}
      - alertname: SendsFailing
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, transport: orders}
            exp_annotations:
              summary: Sends on orders have failed. The program's log says why.

  - name: MessagesHeld
    interval: 1m
    input_series:
      - {series: 'consoomer_worker_held{worker="mail"}', values: '0 2x10'}
    alert_rule_test:
      - {alertname: MessagesHeld, eval_time: 5m}
      - alertname: MessagesHeld
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, worker: mail}
            exp_annotations:
              summary: Worker mail cannot retry or park messages. Check its failure transport.

  - name: WorkerStuck
    interval: 1m
    input_series:
      - {series: 'consoomer_worker_in_flight{worker="mail"}', values: '1x30'}
      - {series: 'consoomer_worker_held{worker="mail"}', values: '0x30'}
      - {series: 'consoomer_worker_last_activity_timestamp_seconds{worker="mail"}', values: '60x30'}
      - {series: 'consoomer_worker_in_flight{worker="idle"}', values: '0x30'}
      - {series: 'consoomer_worker_held{worker="idle"}', values: '0x30'}
      - {series: 'consoomer_worker_last_activity_timestamp_seconds{worker="idle"}', values: '0x30'}
    alert_rule_test:
      - {alertname: WorkerStuck, eval_time: 16m}
      - alertname: WorkerStuck
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, worker: mail}
            exp_annotations:
              summary: Worker mail has messages, and none has moved for 15 minutes.

  - name: HandlersStuck
    interval: 1m
    input_series:
      - {series: 'consoomer_worker_stuck_handlers{worker="mail"}', values: '0 1x10'}
    alert_rule_test:
      - {alertname: HandlersStuck, eval_time: 5m}
      - alertname: HandlersStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, worker: mail}
            exp_annotations:
              summary: Handlers of worker mail still run after their timeout. Restart it.

  - name: MessagesParked
    interval: 1m
    input_series:
      - {series: 'consoomer_worker_parked_total{worker="mail"}', values: '0 0 1x70'}
    alert_rule_test:
      - {alertname: MessagesParked, eval_time: 1m}
      - {alertname: MessagesParked, eval_time: 70m}
      - alertname: MessagesParked
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, worker: mail}
            exp_annotations:
              summary: Worker mail has parked messages. Run consoomer failed list with --group.

  - name: MessagesRejected
    interval: 1m
    input_series:
      - {series: 'consoomer_worker_rejected_total{instance="a"}', values: '0x5'}
      - {series: 'consoomer_poisoned_total{instance="b"}', values: '0 0 1x3'}
    alert_rule_test:
      - {alertname: MessagesRejected, eval_time: 1m}
      - alertname: MessagesRejected
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: b}
            exp_annotations:
              summary: b has rejected messages. Without a dead-letter exchange they are gone.

  - name: OutboxNotRelayed
    interval: 1m
    input_series:
      - {series: 'consoomer_outbox_active{outbox="shop",instance="a"}', values: '1x4 0x5'}
      - {series: 'consoomer_outbox_active{outbox="shop",instance="b"}', values: '0x10'}
    alert_rule_test:
      - {alertname: OutboxNotRelayed, eval_time: 4m}
      - {alertname: OutboxNotRelayed, eval_time: 6m}
      - alertname: OutboxNotRelayed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, outbox: shop}
            exp_annotations:
              summary: No relay of outbox shop is active. Check their connections to the database.

  - name: OutboxBehind
    interval: 1m
    input_series:
      - {series: 'consoomer_outbox_oldest_age_seconds{outbox="shop",instance="a"}', values: '0+60x10'}
      - {series: 'consoomer_outbox_oldest_age_seconds{outbox="shop",instance="b"}', values: '0+60x10'}
    alert_rule_test:
      - {alertname: OutboxBehind, eval_time: 6m}
      - alertname: OutboxBehind
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, outbox: shop}
            exp_annotations:
              summary: A row of outbox shop has waited for over five minutes.

  - name: OutboxRowsSetAside
    interval: 1m
    input_series:
      - {series: 'consoomer_outbox_failed_rows{outbox="shop",instance="a"}', values: '0 2 0'}
    alert_rule_test:
      - {alertname: OutboxRowsSetAside, eval_time: 0m}
      - {alertname: OutboxRowsSetAside, eval_time: 2m}
      - alertname: OutboxRowsSetAside
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, outbox: shop}
            exp_annotations:
              summary: The broker has refused rows of outbox shop for good. Run consoomer failed list.
