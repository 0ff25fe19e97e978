apiVersion: 1
providers:
  - { name: feedsift, type: file, options: { path: /var/lib/grafana/dashboards } }
