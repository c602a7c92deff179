global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  # alerts.yml knows the job by this name.
  - job_name: nightroost
    authorization:
      # A token acts as whoever made it, so use a viewer's. The path is relative to this file.
      credentials_file: nightroost.token
    static_configs:
      - targets: ["127.0.0.1:7878"]
