"""What Coldloop has saved in a trial, or would have saved in shadow mode, from the journal."""

from coldloop.tools.savings.finding import Finding, Run
from coldloop.tools.savings.journalled import saving_so_far, savings

__all__ = ["Finding", "Run", "saving_so_far", "savings"]
