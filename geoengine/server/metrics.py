"""Prometheus metrics, added up over the workers by the client library's multiprocess mode."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from geoengine.server.replies import Json

CONTENT_TYPE = b"text/plain; version=0.0.4; charset=utf-8"
_BUCKETS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10, 60)


class Metrics:
    """One worker's counts, kept in a `folder` that all share. Make one in a process."""

    def __init__(self, folder: Path) -> None:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(folder)  # the library reads it on import
        from prometheus_client import Counter, Histogram

        durations = Histogram(
            "geoengine_request_duration_seconds", "Requests, by service and by the reply's code.",
            ["service", "code"], registry=None, buckets=_BUCKETS_S,
        )  # fmt: skip
        self.duration = cache(durations.labels)
        self._rows = Counter(
            "geoengine_live_rows", "Rows that were posted.", ["kind"], registry=None
        )
        self._dropped = Counter(
            "geoengine_live_rows_dropped", "Posted rows that could not be used.",
            ["kind", "reason"], registry=None,
        )  # fmt: skip

    def count_post(self, kind: str, report: Json) -> None:
        """Count the rows of a post, given its reply."""
        self._rows.labels(kind).inc(report["rows"])
        for reason, count in report["dropped"].items():
            self._dropped.labels(kind, reason).inc(count)

    def text(self, health: Json) -> bytes:
        """Return every worker's counts, and the gauges in a reply to /health."""
        from prometheus_client import CollectorRegistry, generate_latest, multiprocess

        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry)
        registry.register(_HealthCollector(health))
        return generate_latest(registry)


class _HealthCollector:
    def __init__(self, health: Json) -> None:
        self._health = health

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import GaugeMetricFamily as Gauge

        health = self._health
        yield Gauge("geoengine_reloads", "Reloads since the start.", health["reloads"])
        failed = health["reload_error"] is not None
        yield Gauge("geoengine_reload_failed", "1 if the last reload was refused.", failed)
        files = Gauge("geoengine_file_info", "The files in use.", labels=["file", "sha256"])
        for each in health["files"]:
            files.add_metric([each["file"], each["sha256"]], 1)
        yield files
        if live := health["live"]:
            yield Gauge(
                "geoengine_live_version", "The posts that answers reflect.", live["version"]
            )
            ages = Gauge("geoengine_live_age_seconds", "Since the newest row.", labels=["kind"])
            for kind in live.keys() - {"version"}:
                ages.add_metric([kind], live[kind]["age_s"])
            yield ages
