global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: feedsift-worker
    # Compose's DNS gives one address for each worker.
    dns_sd_configs: [{ names: [worker], type: A, port: 9100 }]
  - job_name: feedsift-act
    dns_sd_configs: [{ names: [act], type: A, port: 9100 }]
  - job_name: triton
    static_configs: [{ targets: ["triton:8002"] }]
