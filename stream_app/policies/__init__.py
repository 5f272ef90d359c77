"""How traffic is shared among arms. A new policy is one file and one line here."""

from collections.abc import Mapping
from types import MappingProxyType

from stream_app.policies.policy import Policy
from stream_app.policies.split import Split
from stream_app.policies.ucb import Ucb

POLICIES: Mapping[str, type[Policy]] = MappingProxyType({"split": Split, "ucb": Ucb})
