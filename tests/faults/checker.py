"""Compares the public topics with what was sent. It shares no code with the product."""

import json
from collections import Counter

SKEW = 5000


def check(read, sent, statuses):
    """How often each promise was broken. `read(topic)` yields committed records; `statuses` is JSON."""
    faults = Counter()

    def events(topic):
        return (json.loads(record.value()) for record in read(topic))

    def compare(what, seen, expected):
        faults[f"{what} lost"] += (expected - seen).total()
        faults[f"{what} counted twice or invented"] += (seen - expected).total()

    visits, enrolments, enrolled = Counter(), Counter(), {}
    for each in events("assignments"):
        key = each["experiment"], each["visitor_key"]
        visits[each["experiment"], each["visitor_id"], each["timestamp"]] += 1
        enrolments[key] += each["reason"] == "new"
        visitor, arm, group, start = enrolled.get(
            key, (each["visitor_id"], each["arm"], each["group"], each["timestamp"])
        )
        enrolled[key] = visitor, arm, group, min(start, each["timestamp"])
        faults["visitors with two arms or groups"] += (arm, group) != (each["arm"], each["group"])
    compare("visits", visits, sent.visits)
    compare("enrolments", enrolments, Counter(enrolled.keys()))

    closed, totals = Counter(), Counter()
    for each in events("outcomes"):
        key = each["experiment"], each["visitor_key"]
        closed[key] += 1
        totals[each["experiment"], each["group"], each["arm"], "closed"] += 1
        totals[each["experiment"], each["group"], each["arm"], "reward_sum"] += each["reward"]
        visitor, arm, group, _ = enrolled.get(key, (None,) * 4)
        amount = sent.amounts.get(visitor, 0)
        owed = amount if each["experiment"] == "money" else min(amount, 1)
        faults["wrong rewards"] += (
            each["reward"] > owed if visitor in sent.delayed else each["reward"] != owed
        )
        faults["outcomes in another arm or group"] += (arm, group) != (each["arm"], each["group"])
    void = {
        key for key, (*_, start) in enrolled.items() if key not in closed and start <= sent.lost_at + SKEW
    }
    compare("outcomes", closed, Counter(enrolled.keys() - void))

    for (experiment, _), (_, arm, group, _) in enrolled.items():
        totals[experiment, group, arm, "visitors"] += 1
    for status in statuses:
        for cell in status["cells"]:
            for figure in ("visitors", "closed", "reward_sum"):
                faults[f"wrong {figure} in status"] += (
                    cell[figure] != totals[status["experiment"], cell["group"], cell["arm"], figure]
                )
    faults["wrong void in status"] += sum(status["void"] for status in statuses) != len(void)

    rejects = Counter((each["topic"], each["partition"], each["offset"]) for each in events("rejected"))
    compare("rejects", rejects, Counter(sent.bad - (sent.maybe_bad - rejects.keys())))
    alerts = list(events("alerts"))
    faults["alerts repeated"] += len(alerts) - len({alert["alert_id"] for alert in alerts})
    faults["data_lost raised wrongly or not at all"] += any(a["kind"] == "data_lost" for a in alerts) != bool(
        sent.lost_at
    )
    return +faults, alerts
