# Mount deploy/grafana/provisioning at /etc/grafana/provisioning.
apiVersion: 1
datasources:
  - name: Prometheus
    uid: fisherline
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 30s # the scrape interval
