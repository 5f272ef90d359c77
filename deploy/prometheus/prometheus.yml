global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: stream-app
    authorization:
      credentials_file: /run/secrets/api_token
    # Each worker is scraped on its own: through a load balancer, counters would jump between workers.
    dns_sd_configs:
      - { names: [worker], type: A, port: 6066 }
