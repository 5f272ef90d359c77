"""`dataset`'s time and memory on ten million raw events in Segment's format."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from tests.sources.shop import ORDER, VISIT, sources_file

# Ten events a visitor, in two sessions within 30 days, in no order. One in ten is a visit.
EVENTS = f"""
SELECT md5(visitor::TEXT)::UUID::TEXT AS anonymousId, md5('m' || n)::UUID::TEXT AS messageId,
    CASE WHEN step = 8 THEN '{VISIT}' WHEN is_order THEN '{ORDER}' END AS event,
    CASE WHEN step = 8 OR is_order THEN 'track' ELSE 'page' END AS type,
    strftime(
        make_timestamp_ms(1729000000000 + (hash(visitor, step // 5) % 2592000000)::BIGINT + step * 61001),
        '%Y-%m-%dT%H:%M:%S.%gZ'
    ) AS timestamp,
    {{
        'locale': ['fr-FR', 'en-GB', 'de-DE'][1 + visitor % 3],
        'userAgent': 'Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) '
            || CASE WHEN visitor % 97 = 0 THEN 'Googlebot/' ELSE 'Chrome/' END || visitor % 50
    }} AS context,
    {{
        'path': '/products/' || n % 5000,
        'revenue': CASE WHEN is_order THEN (n % 9000 / 100)::DOUBLE END,
        'order_id': CASE WHEN is_order THEN 'order-' || n END
    }} AS properties
FROM (
    SELECT range * 7368787 % $count AS n, n // 10 AS visitor, n % 10 AS step,
        step = 9 AND visitor % 5 = 0 AS is_order
    FROM range($count)
)
"""
FLAT = f"""
SELECT * EXCLUDE (context, properties), context.locale AS context_locale,
    context.userAgent AS context_user_agent, properties.path AS properties_path,
    properties.revenue AS properties_revenue, properties.order_id AS properties_order_id
FROM ({EVENTS})
"""
FORMATS = {"jsonl": EVENTS, "parquet": EVENTS, "csv": FLAT}


def generate(path, count):
    duckdb.execute(f"COPY ({FORMATS[path.suffix[1:]]}) TO '{path}'", {"count": count})


def measure(path):
    """The command's summary, its seconds by the clock and of CPU, and its peak megabytes."""
    line = [sys.executable, "-m", "stream_app", "dataset", path, "--sources", sources_file(path.parent)]
    line += ["--visit", VISIT, "--reward", ORDER, "--window=24h", "--json", "-o", path.parent / "out.parquet"]
    started = time.monotonic()
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        summary = json.loads(process.stdout.read())
        usage = os.wait4(process.pid, 0)[2]
    return summary, time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--only", choices=FORMATS)
    options = parser.parse_args(arguments)
    print(f"{'format':<9}{'events':>12}{'file MB':>9}{'rows':>9}{'seconds':>9}{'of CPU':>8}{'peak MB':>9}")
    for suffix in [options.only] if options.only else FORMATS:
        with TemporaryDirectory() as folder:
            generate(path := Path(folder, f"events.{suffix}"), options.events)
            found, seconds, cpu, peak = measure(path)
            sizes = f"{found['events']:12,}{path.stat().st_size / 2**20:9,.0f}{found['rows']:9,}"
            print(f"{suffix:<9}{sizes}{seconds:9.1f}{cpu:8.1f}{peak:9,.0f}", flush=True)


if __name__ == "__main__":
    main()
