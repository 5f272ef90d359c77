"""Tests that need more than Python and Java: Prometheus, Chromium, Node. `make test-full` runs them."""

from tests.conftest import broker, deployment, served

__all__ = ["broker", "deployment", "served"]
