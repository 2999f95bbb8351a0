# Mount deploy/grafana/dashboards at this path.
apiVersion: 1
providers:
  - name: Fisherline
    folder: Fisherline
    type: file
    options:
      path: /etc/grafana/dashboards
