"""Tables that set several replays, or several simulations, side by side."""

import math
from collections.abc import Mapping

from stream_app.offline.replay.result import Replay
from stream_app.offline.simulation.result import Simulation
from stream_app.offline.summary import Summary, amount


def reward_table(results: Mapping[str, Mapping[str, Replay]]) -> Summary:
    """Mean reward ± its standard deviation over runs: the table of Claeys et al., by row and column."""
    columns = list(dict.fromkeys(column for row in results.values() for column in row))
    rows = [
        [name, *(row[column].reward_text() if column in row else "" for column in columns)]
        for name, row in results.items()
    ]
    return Summary("Mean reward ± SD over runs", tables=[[["", *(f">{c}" for c in columns)], *rows]])


def stopping_table(results: Mapping[str, Simulation]) -> Summary:
    """What each way of sampling needs and risks: the comparison of Russac et al."""
    rows = [["", ">Mean visitors", ">Finished", ">Wrong", ">T*"]]
    for name, result in results.items():
        time = result.characteristic_time
        shares = f"{result.finished_share:.1%}", f"{result.wrong_share:.1%}"
        known = "" if time is None else amount(time) if time < math.inf else "infinite"
        rows.append([name, f"{result.mean_visits:,.0f}", *shares, known])
    return Summary("Visitors enrolled, and how the runs ended", tables=[rows])
