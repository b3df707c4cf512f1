# For promtool test rules. Namespace 1 is in each kind of trouble, and namespace 2 is well.
rule_files: [../../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'usersmc_sent_bytes_total{net="1",mode="SMCD"}', values: 0+600000000x60 36000000000x40}
      - {series: 'usersmc_sent_bytes_total{net="1",mode="TCP"}', values: 0x60 0+600000000x40}
      - {series: 'usersmc_sent_bytes_total{net="2",mode="SMCD"}', values: 0+600000000x100}
      - {series: 'usersmc_sent_bytes_total{net="2",mode="TCP"}', values: 0+600000000x100}
      - {series: 'usersmc_fallbacks_total{net="1",why="MEMORY_CAP"}', values: 0+1x100}
      - {series: 'usersmc_fallbacks_total{net="2",why="SHORT_LIVED"}', values: 0+100x100}
      - {series: 'usersmc_spin_seconds_total{net="1",mode="SMCD"}', values: 0+30x100}
      - {series: 'usersmc_wake_ups_total{net="1",mode="SMCD"}', values: 0+1200000x100}
      - {series: 'usersmc_spin_seconds_total{net="2",mode="SMCD"}', values: 0+30x100}
      - {series: 'usersmc_wake_ups_total{net="2",mode="SMCD"}', values: 0+600x100}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 95m
        exp_samples:
          - labels: ALERTS{alertname="UsersmcTrafficLeftLanes",alertstate="firing",severity="warning",net="1"}
            value: 1
          - labels: ALERTS{alertname="UsersmcShortOfResources",alertstate="firing",severity="warning",net="1",why="MEMORY_CAP"}
            value: 1
          - labels: ALERTS{alertname="UsersmcSpinsInVain",alertstate="firing",severity="info",net="1",mode="SMCD"}
            value: 1
