"""The short list of events that a user receives: which are listed, what they add up to, and how right they are."""

from ...formats.event_summary import SummaryRow, summarise
from .listing import EventRules, list_events, overlapping_classes
from .rating import rate_events
from .schema import EventScores
from .thresholds import choose_thresholds
from .wording import cautions, event_table, plain_words, rating_text

__all__ = [
    "EventRules",
    "EventScores",
    "SummaryRow",
    "cautions",
    "choose_thresholds",
    "event_table",
    "list_events",
    "overlapping_classes",
    "plain_words",
    "rate_events",
    "rating_text",
    "summarise",
]
