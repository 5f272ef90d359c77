"""Every speed benchmark, each in a process of its own and beside its peers in the same run."""

import subprocess
import sys

SPEED = ("worker", "latency", "startup", "learner", "model", "library", "shares")

failed = []
for name in sys.argv[1:] or SPEED:
    print(f"\n# python -m benchmarks.{name}\n", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
        failed.append(name)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
