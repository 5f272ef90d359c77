"""The `[history]` table: how a visitor's past events become series."""

from typing import Self

from msgspec import Struct

from stream_app import clocks
from stream_app.config import settings
from stream_app.durations import DAY, milliseconds
from stream_app.errors import require

SERIES = ("presence", "hour", "duration", "gap", "events")

# A dataset states its settings in every row, which survives any format, filter or round trip.
COLUMN = "history_settings"


class HistorySettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A session ends after `session_gap` with no event. Days and hours are those of `timezone`."""

    lookback: str = "14d"
    session_gap: str = "30m"
    timezone: str = "UTC"

    def __post_init__(self) -> None:
        clocks.zone(self.timezone)
        require(self.gap_ms < self.lookback_ms, "lookback must be longer than session_gap")

    @property
    def lookback_ms(self) -> int:
        return milliseconds(self.lookback)

    @property
    def gap_ms(self) -> int:
        return milliseconds(self.session_gap)

    @property
    def lifetime_ms(self) -> int:
        """How long an event is kept: the lookback, and some more for a visit that arrives late."""
        return self.lookback_ms + min(self.lookback_ms, DAY)

    @property
    def meaning(self) -> tuple[int, int, str]:
        """Equal for "14d" and "2w"."""
        return self.lookback_ms, self.gap_ms, self.timezone

    def __str__(self) -> str:
        return " ".join(f"{key}={''.join(getattr(self, key).split())}" for key in self.__struct_fields__)

    @classmethod
    def parse(cls, text: str) -> Self:
        return settings.convert(dict(pair.partition("=")[::2] for pair in text.split()), cls)


def mismatch(fitted: HistorySettings | None, served: HistorySettings | None) -> str | None:
    """Why a model fitted under the first settings cannot be served under the second, if it cannot."""
    if fitted is None or (served is not None and fitted.meaning == served.meaning):
        return None
    return f"the model's history has {fitted}, but " + (
        f"the sources file has {served}" if served else "there is no sources file with [history]"
    )
