# Mount this folder at /etc/prometheus.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: fisherline
    # Compose gives the name one address for each replica. Elsewhere, use static_configs.
    dns_sd_configs:
      - names: [results]
        type: A
        port: 8040

# Alerts reach nobody until they have somewhere to go:
# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: [alertmanager:9093]
