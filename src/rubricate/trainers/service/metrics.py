"""The service's figures, for Prometheus."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Summary, generate_latest
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from rubricate.scorer import Scorer
from rubricate.trainers import monitor
from rubricate.trainers.grader import GradedRollout

_SECONDS = (0.01, 0.1, 0.5, 1, 2, 5, 10, 30, 60, 120, 300)


class Metrics(Collector):
    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._registry = registry = CollectorRegistry()
        self.replies = Counter(
            "rubricate_replies", "Replies by status.", ["status"], registry=registry
        )
        self.seconds = Histogram(
            "rubricate_reply_seconds", "Time to reply.", buckets=_SECONDS, registry=registry
        )
        self.waiting = Gauge("rubricate_waiting", "Requests being served.", registry=registry)
        self._figures = Summary(
            "rubricate_sample", "The monitor's figures.", ["figure"], registry=registry
        )
        registry.register(self)

    def observe(self, rollout: GradedRollout) -> None:
        for name, value in monitor.rollout_metrics(rollout).items():
            if value is not None:
                self._figures.labels(name).observe(value)

    def collect(self) -> Iterator[CounterMetricFamily]:
        for name, value in vars(self._scorer.usage).items():
            yield CounterMetricFamily(f"rubricate_judge_{name}", "The judge's usage.", value)

    def text(self) -> bytes:
        return generate_latest(self._registry)
