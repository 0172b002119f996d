# Prometheus alert rules for Coldloop. docs/page.md has the scrape config and the metrics.
groups:
  - name: coldloop
    rules:
      - alert: ColdloopDown
        expr: up{job="coldloop"} == 0 or absent(up{job="coldloop"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Coldloop cannot be reached. Check that the BMS has the plant.

      - alert: ColdloopNotTicking
        expr: coldloop_ticking == 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: The control loop on {{ $labels.instance }} has stopped.

      - alert: ColdloopTripped
        expr: coldloop_tripped_cdus > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} CDUs reached the trip temperature."

      - alert: ColdloopHotAndNotCooling
        expr: >
          coldloop_cdu_peak_celsius > on (job, instance) group_left coldloop_ceiling_celsius
          and on (job, instance, cdu) coldloop_cdu_in_control == 0
          unless on (job, instance, cdu) coldloop_cdu_mode{mode="out"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: CDU {{ $labels.cdu }} is over its ceiling, and Coldloop is not cooling it. Check the BMS.

      - alert: ColdloopLostThePlant
        expr: coldloop_with_bms{reason!~"shadow|trial|standby|paused|observe|out"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Coldloop does not have the plant ({{ $labels.reason }}). Check that the BMS is cooling.

      - alert: ColdloopChipOverCeiling
        expr: coldloop_cdu_chip_temperature_celsius > on (job, instance) group_left coldloop_chip_ceiling_celsius
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A chip on CDU {{ $labels.cdu }} is at {{ $value | printf "%.1f" }} °C, over its ceiling.

      - alert: ColdloopOverCeiling
        expr: coldloop_peak_celsius > coldloop_ceiling_celsius + 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The hottest branch is at {{ $value | printf "%.1f" }} °C, over the ceiling.

      - alert: ColdloopAlarm
        expr: coldloop_alarm{code!~"trip|fallback"} == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.code }} alarm stands. `coldloop alarms` gives its text.

      - alert: ColdloopUnacknowledged
        expr: coldloop_unacknowledged_alarms{priority=~"critical|high"} > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Nobody has acknowledged {{ $value }} alarms of {{ $labels.priority }} priority.

      - alert: ColdloopInFallback
        expr: rate(coldloop_fallback_ticks_total[10m]) / rate(coldloop_ticks_total[10m]) > 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The baseline is standing in for {{ $value | humanizePercentage }} of ticks.

      - alert: ColdloopMissingTicks
        expr: increase(coldloop_missed_ticks_total[10m]) > 5
        labels: {severity: warning}
        annotations:
          summary: The loop is running late. Look for what else is using the machine.

      - alert: ColdloopLosingRecords
        expr: increase(coldloop_dropped_records_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Ticks are not reaching the journal. Check the disk.

      - alert: ColdloopLeftPaused
        expr: coldloop_paused == 1
        for: 4h
        labels: {severity: info}
        annotations:
          summary: Control has been paused for four hours. `coldloop resume` takes it up again.
