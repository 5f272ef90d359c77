"""The sources file: where, in events that a team already has, each thing that we need is found."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Literal, Self, get_args

from msgspec import Struct

from stream_app.config import history, patterns, settings
from stream_app.config.history import HistorySettings
from stream_app.errors import require

Paths = str | tuple[str, ...]  # of several, the first that has a value counts
Role = Literal["visitor_id", "event", "timestamp", "event_id", "value", "reward_id"]
ROLES: tuple[Role, ...] = get_args(Role)
TimeUnit = Literal["s", "ms", "us", "ns"]

HEADER = "header:"  # starts the path of a Kafka header
TAKEN = ("visitor_id", "timestamp", "reward", history.COLUMN)  # a dataset's own columns
_KEY = re.compile(r'[^"\\\x00-\x1f]+')  # as msgspec takes a field's name

# Snowplow's analytics SDKs name an entity's list, and an event's own data, after its schema.
_SESSION = "contexts_com_snowplowanalytics_snowplow_client_session_1.0"
_TRANSACTION = "contexts_com_snowplowanalytics_snowplow_ecommerce_transaction_1.0"
_SHOP_ACTION = "unstruct_event_com_snowplowanalytics_snowplow_ecommerce_snowplow_ecommerce_action_1"

PRESETS: Mapping[str, Mapping[Role, Paths]] = MappingProxyType(
    {
        # A call has `anonymousId`, `userId` or both. Only `track` calls have `event`. Segment's own
        # library takes an order's `total` where it has no `revenue`, and its id in either spelling.
        "segment": {
            "visitor_id": ("anonymousId", "userId"),
            "event": ("event", "type"),
            "timestamp": "timestamp",
            "event_id": "messageId",
            "value": ("properties.revenue", "properties.total"),
            "reward_id": ("properties.order_id", "properties.orderId"),
        },
        # Apps have no `domain_userid`. All structured events share one `event_name`, and so do all of the
        # e-commerce plugin's, from a product view to an order.
        "snowplow": {
            "visitor_id": ("domain_userid", f"{_SESSION}.userId", "user_id"),
            "event": ("se_action", f"{_SHOP_ACTION}.type", "event_name", "event"),
            "timestamp": ("derived_tstamp", "collector_tstamp"),
            "event_id": "event_id",
            "value": ("tr_total", f"{_TRANSACTION}.revenue", "se_value"),
            "reward_id": ("tr_orderid", f"{_TRANSACTION}.transaction_id"),
        },
        "cloudevents": {"visitor_id": "subject", "event": "type", "timestamp": "time", "event_id": "id"},
    }
)


class Source(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One topic. `exclude` drops an event if any of its paths has a value in which its pattern is found."""

    topic: str
    preset: Literal["segment", "snowplow", "cloudevents"] | None = None
    visitor_id: Paths | None = None
    event: Paths | None = None
    timestamp: Paths | None = None
    time_unit: TimeUnit = "ms"
    event_id: Paths | None = None
    value: Paths | None = None
    reward_id: Paths | None = None
    features: dict[str, Paths] = {}
    exclude: dict[str, str] = {}

    def __post_init__(self) -> None:
        require(
            bool(re.fullmatch(r"[A-Za-z0-9._-]{1,249}", self.topic)),
            f"topic takes letters, digits, dots, dashes and underscores, not {self.topic!r}",
        )
        for role in ROLES[:2]:
            require(bool(self.paths(role)), f'{role} is missing; add a path like {role} = "a.b", or a preset')
        for path in self.all_paths:
            require(
                all(map(_KEY.fullmatch, steps(path))),
                f'{path!r} is not a path; write it like "context.locale"',
            )
        for name in self.features:
            require(
                name not in TAKEN and bool(_KEY.fullmatch(name)),
                f"a feature cannot be named {name!r}; choose another name",
            )
        for pattern in self.exclude.values():
            patterns.check(pattern)

    def paths(self, role: Role) -> tuple[str, ...]:
        given = getattr(self, role)
        return listed(PRESETS.get(self.preset or "", {}).get(role, ()) if given is None else given)

    @property
    def id_scope(self) -> tuple[str, ...]:
        """A CloudEvent's id is unique only within its `source`."""
        return ("source",) if self.preset == "cloudevents" and self.event_id is None else ()

    @property
    def all_paths(self) -> list[str]:
        groups = (*map(self.paths, ROLES), *map(listed, self.features.values()), self.exclude, self.id_scope)
        return list(dict.fromkeys(path for group in groups for path in group))


class SourcesFile(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`retired` names topics that were once sources, and that windows should no longer wait for."""

    source: tuple[Source, ...] = ()
    history: HistorySettings | None = None
    retired: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        topics = [*self.topics, *self.retired]
        for topic in topics:
            require(topics.count(topic) == 1, f"the topic {topic!r} is named twice; remove one")
        for name in history.SERIES if self.history else ():
            require(name not in self.features, f"[history] makes the feature {name!r}; rename yours")

    @property
    def topics(self) -> list[str]:
        return [source.topic for source in self.source]

    @property
    def features(self) -> list[str]:
        return list(dict.fromkeys(name for source in self.source for name in source.features))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        loaded = settings.load(Path(path), cls)
        require(bool(loaded.source or loaded.retired), f"{path} maps no topic. Add a [[source]] table.")
        return loaded


def listed(paths: Paths) -> tuple[str, ...]:
    """An empty path switches off a preset's."""
    return tuple(filter(None, map(str.strip, (paths,) if isinstance(paths, str) else paths)))


def steps(path: str) -> list[str]:
    """The keys along a path. A backslash keeps a dot inside a key."""
    return [step.replace("\\.", ".") for step in re.split(r"(?<!\\)\.", path)]
