# Critical pages. Warnings and pages both go to the post-loan warning system, and info goes
# nowhere: it shows on the status page and in Grafana. Any other severity, or none, is treated as
# critical, so that a tier of your own is not lost before you have given it a route.
route:
  receiver: pager
  # By kind too, so that a feed that breaks is a new page even while a drift is still open.
  group_by: [model, kind, severity]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - matchers: ['severity = "info"']
      receiver: nobody
    - matchers: ['severity = "warning"']
      receiver: post-loan-warning
    # Routes for your own tiers go here. The last two have no matchers, and take all that is left.
    - receiver: post-loan-warning
      continue: true
    - receiver: pager

inhibit_rules:
  - source_matchers: ['alertname = "StreamdriftDrift"', 'severity = "critical"']
    target_matchers: ['alertname = "StreamdriftDrift"', 'severity = "warning"']
    equal: [model, kind]
  # One cause, one page: a broken feed moves the score, and so does a shifted book.
  - source_matchers: ['kind = "data_fault"', 'severity = "critical"']
    target_matchers: ['kind =~ "covariate|prediction"']
    equal: [model]
  - source_matchers: ['kind = "covariate"', 'severity = "critical"']
    target_matchers: ['kind = "prediction"']
    equal: [model]
  # A model that must be retrained needs no recalibration. Both kinds come from loans that were
  # scored months ago, so nothing in today's feed explains them.
  - source_matchers: ['kind = "concept"', 'severity = "critical"']
    target_matchers: ['kind = "prior"']
    equal: [model]
  - source_matchers: ['alertname =~ "StreamdriftDown|StreamdriftFailing"']
    target_matchers: ['alertname =~ "StreamdriftBehind|StreamdriftNotEvaluating"']
    equal: [model]

receivers:
  - name: nobody

  - name: post-loan-warning
    webhook_configs:
      - url: http://post-loan-warning:8080/alerts  # put your system's address here
        send_resolved: true

  # This reaches nobody until you add a channel. See docs/notifications.md.
  - name: pager
