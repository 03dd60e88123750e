# Prometheus alerting rules. List this file under `rule_files`.
groups:
  - name: xolo-resolver
    rules:
      - alert: XoloAuditRowsLost
        expr: sum(increase(auditoria_perdidas_total[10m])) > 0
        labels:
          severity: critical
        annotations:
          summary: Payments were answered and their audit rows were lost.
          description: The ERROR lines of the logger beneficios.audit give the cause.

      - alert: XoloAuditQueueFilling
        expr: auditoria_en_cola > 2000
        for: 15s
        labels:
          severity: warning
        annotations:
          summary: The broker is not taking audit rows, and a full queue drops them.

      - alert: XoloResolverSlow
        expr: >
          histogram_quantile(0.99, sum by (le) (rate(resolver_latencia_seconds_bucket[5m]))) > 0.02
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: More than 1% of payments take over 20 ms.

      - alert: XoloConfigurationBehind
        expr: max by (tenant) (configuracion_version) > min by (tenant) (configuracion_version)
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: A host serves an old configuration of {{ $labels.tenant }}.

  - name: xolo-fleet
    rules:
      - alert: XoloHealthFinding
        expr: max by (server, kind) (xolo_findings{kind!="unowned"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Server {{ $labels.server }}: {{ $labels.kind }}. See the Health page."

      - alert: XoloJobUnsettled
        expr: max(xolo_jobs_unsettled) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Recovery cannot settle a job. `recover` says why.

      - alert: XoloServerNearlyFull
        expr: max by (server) (xolo_server_tenants / xolo_server_max_tenants) > 0.9
        for: 1h
        labels:
          severity: info
        annotations:
          summary: Server {{ $labels.server }} has few slots left.
