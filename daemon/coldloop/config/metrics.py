"""The `[metrics]` table: the rates at which energy is priced."""

from coldloop.config.table import NotNegative, Table


class MetricSettings(Table):
    tariff_usd_per_kwh: NotNegative = 0.10
    carbon_kg_per_kwh: NotNegative = 0.40
