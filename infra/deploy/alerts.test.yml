# promtool test rules alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: a healthy instance raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="nightroost"}', values: 1+0x10 }
      - { series: 'roost_work_oldest_seconds{stage="apply"}', values: 300+0x10 }
      - { series: 'roost_work_oldest_seconds{stage="agent"}', values: 1500+0x10 }
      - { series: roost_timer_overdue_seconds, values: 120+0x10 }
      - { series: roost_spend_dollars, values: 40+0x10 }
      - { series: roost_spend_cap_dollars, values: 50+0x10 }
      - { series: 'roost_work_parked{stage="apply"}', values: 0+0x10 }
      - { series: 'roost_letters{state="unknown"}', values: 0+0x10 }
      - { series: 'roost_letters{state="sent"}', values: 9+0x10 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 10m, exp_samples: [] }

  - name: a restart is not an outage, but two minutes are
    interval: 1m
    input_series:
      - { series: 'up{job="nightroost"}', values: 1 0 1 0 0 0 }
    alert_rule_test:
      - { alertname: NightroostDown, eval_time: 1m, exp_alerts: [] }
      - alertname: NightroostDown
        eval_time: 5m
        exp_alerts: &down
          - exp_labels: { severity: critical, job: nightroost }
            exp_annotations:
              summary: Nightroost gives no metrics. Check web, Postgres and the token.

  - name: so is having no target
    interval: 1m
    alert_rule_test:
      - { alertname: NightroostDown, eval_time: 5m, exp_alerts: *down }

  - name: each fault raises one alert, however many web processes report it
    interval: 1m
    input_series:
      - { series: 'roost_work_oldest_seconds{instance="a",stage="apply"}', values: 301+0x10 }
      - { series: 'roost_work_oldest_seconds{instance="b",stage="apply"}', values: 302+0x10 }
      - { series: 'roost_work_oldest_seconds{instance="a",stage="verify"}', values: 7201+0x10 }
      - { series: 'roost_timer_overdue_seconds{instance="a"}', values: 121+0x10 }
      - { series: 'roost_spend_dollars{instance="a"}', values: 45+0x10 }
      - { series: 'roost_spend_cap_dollars{instance="a"}', values: 50+0x10 }
      - { series: 'roost_work_parked{instance="a",stage="fetch"}', values: 1+0x10 }
      - { series: 'roost_letters{instance="a",state="unknown"}', values: 1+0x10 }
    alert_rule_test:
      - alertname: NightroostEventUnhandled
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, stage: apply }
            exp_annotations:
              summary: An event has waited too long for apply. Check that role, the relay and NATS.
          - exp_labels: { severity: warning, stage: verify }
            exp_annotations:
              summary: An event has waited too long for verify. Check that role, the relay and NATS.
      - alertname: NightroostTimerOverdue
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: A timer has not fired. Check the relay.
      - alertname: NightroostSpendNearCap
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: Spend is at 90% of the day's cap. Work that does not fit will wait.
      - alertname: NightroostWorkParked
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, stage: fetch }
            exp_annotations:
              summary: Work for fetch kept failing and is parked. See roost status, then roost retry.
      - alertname: NightroostLetterFateUnknown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, state: unknown }
            exp_annotations:
              summary: A letter may or may not have gone. Decide in the outbox whether to send it again.
