name: with_dbt
profile: with_dbt
flags:
  send_anonymous_usage_stats: false
