# Every web process reports the same figures from Postgres. Dropping `instance` makes that one alert.
groups:
  - name: nightroost
    rules:
      - alert: NightroostDown
        expr: up{job="nightroost"} == 0 or absent(up{job="nightroost"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Nightroost gives no metrics. Check web, Postgres and the token.

      # An attempt may queue behind others that take many minutes each, so agent and verify get longer.
      - alert: NightroostEventUnhandled
        expr: >
          max without (instance) (roost_work_oldest_seconds{stage!~"agent|verify"}) > 300
          or max without (instance) (roost_work_oldest_seconds{stage=~"agent|verify"}) > 7200
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: An event has waited too long for {{ $labels.stage }}. Check that role, the relay and NATS.

      - alert: NightroostTimerOverdue
        expr: max without (instance) (roost_timer_overdue_seconds) > 120
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A timer has not fired. Check the relay.

      - alert: NightroostSpendNearCap
        expr: max without (instance) (roost_spend_dollars / (roost_spend_cap_dollars > 0)) > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Spend is at {{ $value | humanizePercentage }} of the day's cap. Work that does not fit will wait.

      - alert: NightroostWorkParked
        expr: max without (instance) (roost_work_parked) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Work for {{ $labels.stage }} kept failing and is parked. See roost status, then roost retry.

      - alert: NightroostLetterFateUnknown
        expr: max without (instance) (roost_letters{state="unknown"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A letter may or may not have gone. Decide in the outbox whether to send it again.
