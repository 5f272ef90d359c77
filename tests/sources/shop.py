"""A shop's raw events in Segment's format, and their series worked out the slow and obvious way."""

import json
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
VISIT, ORDER = "Checkout Started", "Order Completed"

SOURCES = """
[[source]]
topic = "{topic}"
preset = "segment"
features = {{ locale = "context.locale" }}
exclude = {{ "context.userAgent" = "(?i)bot|spider" }}

[history]
lookback = "{lookback}"
session_gap = "30m"
timezone = "Europe/Paris"
"""


def sources_file(folder, topic="segment.events", lookback="14d"):
    (path := folder / f"sources-{lookback}.toml").write_text(SOURCES.format(topic=topic, lookback=lookback))
    return path


def at(text):
    return (datetime.fromisoformat(text) - EPOCH) // timedelta(milliseconds=1)


def event(visitor, time, name=None, *, agent="Mozilla/5.0", **properties):
    return {
        "anonymousId": visitor,
        "messageId": f"{visitor}/{time}/{name}",
        "timestamp": (EPOCH + timedelta(milliseconds=time)).isoformat(timespec="milliseconds")[:-6] + "Z",
        **({"type": "track", "event": name} if name else {"type": "page"}),
        "context": {"locale": "fr-FR", "userAgent": agent},
        "properties": properties,
    }


def browsing(visitor, before, days, *, lingers):
    """One to five sessions in these days. Some visitors linger, and the rest only glance."""
    dice = random.Random(visitor)
    for _ in range(dice.randint(1, 5)):
        time = before - dice.randrange(3 * HOUR, days * DAY)
        for _ in range(dice.randint(3, 5) if lingers else dice.randint(1, 2)):
            yield event(visitor, time)
            time += dice.randrange(5 * MINUTE, 20 * MINUTE) if lingers else dice.randrange(1, MINUTE)


def disordered(events, seed=0):
    """Shuffled, with a third of them twice."""
    dice = random.Random(seed)
    events = [*events, *dice.sample(events, len(events) // 3)]
    dice.shuffle(events)
    return events


def write(path, events):
    path.write_text("".join(json.dumps(each) + "\n" for each in events))
    return path


def expected_series(events, visit, lookback=14 * DAY, gap=30 * MINUTE, zone="Europe/Paris"):
    """From one visitor's events."""
    sessions = []
    for time in sorted({each["messageId"]: at(each["timestamp"]) for each in events}.values()):
        if visit - lookback <= time <= visit:
            if not sessions or time - sessions[-1][-1] >= gap:
                sessions.append([])
            sessions[-1].append(time)
    sessions = [times for times in sessions if visit - times[-1] >= gap]

    def local(time):
        return datetime.fromtimestamp(time / 1000, ZoneInfo(zone))

    days = {local(time).toordinal() for times in sessions for time in times}
    return {
        "presence": [day in days for day in range(min(days), local(visit).toordinal() + 1)] if days else [],
        "hour": [local(times[0]).hour for times in sessions],
        "duration": [(times[-1] - times[0]) / 1000 for times in sessions],
        "gap": [(sessions[n][0] - sessions[n - 1][-1]) / HOUR for n in range(1, len(sessions))],
        "events": [len(times) for times in sessions],
    }
