"""A status in plain sentences, for the terminal, the page and the report alike."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from msgspec import structs

from stream_app.definition import Definition
from stream_app.durations import in_words
from stream_app.status import ArmStatus, Status


def headline(status: Status) -> str:
    """What is known, with the news that matters most first."""
    if not status.visitors:
        return "No visitor has been enrolled yet."
    control, serving = status.control, [arm for arm in status.arms if not arm.is_withdrawn]
    winners = sorted((arm for arm in serving if arm.verdict == "better"), key=lambda arm: -(arm.lift or 0))
    lifts = [f"{arm.arm} ({lift(arm.lift)})" if arm.lift is not None else arm.arm for arm in winners]
    sentences = [f"{_listed(lifts)} {'beat' if len(lifts) > 1 else 'beats'} {control}."] if winners else []
    harmful = [arm.arm for arm in status.arms if arm.closed_by]
    worse, level, undecided, waiting = (
        [arm.arm for arm in serving if arm.verdict == verdict]
        for verdict in ("worse", "not_better", "inconclusive", None)
    )
    for arms, sentence in (
        (harmful, "A guardrail closed {arms}."),
        (worse, "{arms} {be} worse than {control}."),
        (level, "{arms} {be} not better than {control}."),
        (undecided, "The deadline came before a verdict on {arms}."),
    ):
        if arms:
            sentences.append(
                sentence.format(arms=_listed(arms), be="are" if arms[1:] else "is", control=control)
            )
    if not sentences:
        return "It was stopped before any verdict." if status.state == "stopped" else "No verdict yet."
    return " ".join([*sentences, f"No verdict on {_listed(waiting)} yet."] if waiting else sentences)


def caveats(status: Status) -> Iterator[str]:
    """What a reader should know before acting on the headline."""
    for arm in status.arms:
        if arm.closed_by:
            yield f"{arm.arm} raises the rate of {arm.closed_by}, so its visitors now get {status.control}."
        if arm.reached_during:
            problems = _listed([spaced(kind) for kind in arm.reached_during])
            yield f"The verdict on {arm.arm} was reached during a health alert: {problems}."
    counted = {
        "windows are void, because Kafka deleted rewards before they were read": status.void,
        "visitors' rewards were capped": status.capped,
        "visits had a missing or unknown feature": status.fallbacks,
    }
    yield from (f"{count:,} {note}." for note, count in counted.items() if count)


def time_to_verdict(status: Status) -> str | None:
    """Until the last variant has its verdict. None if none is awaited."""
    waits = [arm.verdict_in for arm in status.arms if arm.is_waiting]
    if not waits or status.state == "stopped":
        return None
    known = [wait for wait in waits if wait is not None]
    return f"about {in_words(max(known))}" if len(known) == len(waits) else "not known yet"


def serving(definition: Definition) -> str | None:
    """What visitors get, if a person has overruled the experiment."""
    if definition.state == "paused":
        return f"Paused: everyone gets {definition.arms[0]}."
    if len(arms := set(definition.serve.values())) == 1:
        return f"Stopped: everyone gets {arms.pop()}."
    return (
        f"Stopped: {_listed([f'{g} gets {arm}' for g, arm in definition.serve.items()])}." if arms else None
    )


def standing(arm: ArmStatus) -> str:
    if arm.is_withdrawn:
        return "closed by guardrail" if arm.closed_by else "dropped"
    return spaced(arm.verdict) if arm.verdict else "none yet"


def rewards(status: Status) -> str:
    counts = structs.asdict(status.rewards).items()
    return ", ".join(f"{count:,} {result}" for result, count in counts if count) or "none yet"


def spaced(name: str) -> str:
    return name.replace("_", " ")


def moment(time: int) -> str:
    return f"{datetime.fromtimestamp(time / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"


def mean(value: float | None, *, binary: bool = False) -> str:
    """An estimate made of few, heavily weighted visitors can stray outside what a rate can be."""
    if value is None:
        return ""
    if binary:
        return f"{min(max(value, 0), 1):.2%}"
    return f"{value:,.4g}" if abs(value) < 1000 else f"{value:,.0f}"


def lift(value: float | None) -> str:
    return "" if value is None else f"{value:+z,.1%}"


def interval(ends: tuple[float, float] | None) -> str:
    return f"{lift(ends[0])} to {lift(ends[1])}" if ends else ""


def risk(value: float | None) -> str:
    return "" if value is None else "<0.1%" if value < 0.001 else f"{value:.1%}"


def _listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
