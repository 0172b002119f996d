"""A hall's past, from its BMS's trend exports or from a journal. This imports pandas."""

from coldloop.model.trends.drafting import Draft, draft
from coldloop.model.trends.journalled import from_journal
from coldloop.model.trends.reading import read_trends
from coldloop.model.trends.trends import Trends

__all__ = ["Draft", "Trends", "draft", "from_journal", "read_trends"]
