# Compose loads this file as it is. The chart puts its release's job in place of "stewardry".
#
# Every worker reads the same gauges from Postgres, so they take `max`. A counter has no series before it first counts,
# so a share is written as "many errors, unless they are few beside the rest", which holds when there is no rest.
groups:
  - name: stewardry
    rules:
      - alert: StewardryNoWorkers
        expr: absent(stewardry_database_up{job="stewardry"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker is reporting.
          description: Tasks wait, and no other alert can fire. Look at the workers' logs, and at Prometheus's targets.

      - alert: StewardryDatabaseDown
        expr: min by (job) (stewardry_database_up{job="stewardry"}) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: A worker cannot reach Postgres.
          description: Its tasks wait and lose nothing. Run `stewardry doctor` beside it.

      - alert: StewardryUnknownOutcome
        expr: max by (job, agent) (stewardry_items_waiting{job="stewardry", kind="unknown_outcome"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A write of {{ $labels.agent }} may or may not have landed.
          description: Look in the system that it went to, then say which in the inbox or with `stewardry resolve`.

      - alert: StewardryTasksStalled
        expr: max by (job, agent) (stewardry_items_waiting{job="stewardry", kind="stalled"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Tasks of {{ $labels.agent }} have stalled.
          description: The inbox gives the reason for each.

      - alert: StewardryHandoverWaiting
        expr: max by (job, agent) (stewardry_oldest_item_seconds{job="stewardry", kind="handover"}) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A handover of {{ $labels.agent }} has waited for over an hour.
          description: Resume, finish or cancel its task in the inbox.

      - alert: StewardryApprovalWaiting
        expr: max by (job, agent) (stewardry_oldest_item_seconds{job="stewardry", kind="approval"}) > 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: An approval of {{ $labels.agent }} has waited for over a day.
          description: Answer it in the inbox before it expires.

      - alert: StewardryBudgetNearlySpent
        expr: |
          max by (job, agent) (stewardry_budget_spent{job="stewardry"})
            / (max by (job, agent) (stewardry_budget{job="stewardry"}) > 0) >= 0.9
          or
          max by (job, agent) (stewardry_token_budget_spent{job="stewardry"})
            / (max by (job, agent) (stewardry_token_budget{job="stewardry"}) > 0) >= 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} has spent {{ $value | humanizePercentage }} of today's budget."
          description: Once it is spent, tasks pause until the next UTC day, unless `stewardry budget` raises it.

      - alert: StewardryTasksFailing
        expr: |
          sum by (job, agent) (increase(stewardry_tasks_ended_total{job="stewardry", state="failed"}[30m])) >= 3
          unless
          sum by (job, agent) (increase(stewardry_tasks_ended_total{job="stewardry", state="failed"}[30m]))
            < 0.1 * sum by (job, agent) (increase(stewardry_tasks_ended_total{job="stewardry"}[30m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A tenth or more of the tasks of {{ $labels.agent }} fail.
          description: Filter the cockpit's tasks by that state to see the reasons.

      - alert: StewardryModelFailing
        expr: |
          sum by (job, agent) (increase(stewardry_model_errors_total{job="stewardry"}[10m])) >= 5
          unless
          sum by (job, agent) (increase(stewardry_model_errors_total{job="stewardry"}[10m]))
            < 0.25 * sum by (job, agent) (increase(stewardry_steps_total{job="stewardry"}[10m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A fifth or more of the model calls of {{ $labels.agent }} fail.
          description: The dashboard shows the causes. Check the provider, its key and its quota.

      - alert: StewardryToolFailing
        expr: |
          sum by (job, agent, tool) (increase(stewardry_tool_calls_total{job="stewardry", status="error"}[10m])) >= 5
          unless
          sum by (job, agent, tool) (increase(stewardry_tool_calls_total{job="stewardry", status="error"}[10m]))
            < sum by (job, agent, tool) (increase(stewardry_tool_calls_total{job="stewardry", status="ok"}[10m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Half or more of the calls of {{ $labels.agent }} to {{ $labels.tool }} fail.
          description: The dashboard shows whether the tool fails or the model misuses it.

      - alert: StewardryWorkersBehind
        expr: |
          histogram_quantile(0.95, sum by (job, le) (rate(stewardry_queue_delay_seconds_bucket{job="stewardry"}[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Work waits over 5 s for a worker.
          description: Add workers, or raise STEWARDRY_MAX_ACTIVITIES if they have CPU to spare.
