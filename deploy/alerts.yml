groups:
  - name: usersmc
    rules:
      - alert: UsersmcTrafficLeftLanes
        expr: |
          sum without (mode) (rate(usersmc_sent_bytes_total{mode="TCP"}[10m])) > 1e6
          and sum without (mode) (rate(usersmc_sent_bytes_total{mode!="TCP"}[10m]))
            < 0.1 * sum without (mode) (rate(usersmc_sent_bytes_total{mode!="TCP"}[10m] offset 1h))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Traffic that was on lanes an hour ago is on TCP. smcss --explain gives the reasons.
      - alert: UsersmcShortOfResources
        expr: increase(usersmc_fallbacks_total{why=~"MEMORY|MEMORY_CAP|NO_DESCRIPTORS|RUN_DIRECTORY_UNUSABLE"}[10m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Connections stay on TCP with {{ $labels.why }}. smc_chk --explain gives the remedy.
      - alert: UsersmcSpinsInVain
        expr: rate(usersmc_spin_seconds_total[10m]) > 0.25 and rate(usersmc_wake_ups_total[10m]) > 10000
        for: 10m
        labels: {severity: info}
        annotations:
          summary: Threads spin for lanes and then sleep all the same. Compare with smc_switch never.
