"""What the steady-state bound costs on 120 hours of workload, with every step solved."""

import time

from coldloop.config.load import load
from coldloop.tools.study import Plan
from coldloop.tools.study.bound import bound_trace


def main() -> None:
    for kind in ("track", "energy"):
        settings = load(None, [f"objective.kind={kind}"])
        started_s = time.process_time()
        trace = bound_trace(settings, Plan(duration_s=120 * 3600), settings.objective.ceiling_k)
        took_s = time.process_time() - started_s
        print(f"{kind}: {len(trace['time_s']):,} steps in {took_s:.1f} s of one core")


if __name__ == "__main__":
    main()
