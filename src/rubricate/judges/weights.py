"""Name the weights behind a judge's address, so that the cache never gives another model's answers.

A busy server does not repeat itself to the last digit, so fingerprints are compared and not hashed.
"""

import logging
import secrets
import time
from hashlib import sha256
from statistics import fmean

from rubricate.errors import JudgeFailure, JudgeUnavailable
from rubricate.judges.base import Fingerprint, Judge
from rubricate.judges.cache import Cache
from rubricate.judges.in_flight import InFlight

FRESH_SECONDS = 60.0
_MOST_KNOWN = 32
_LOGPROB_NOISE = 0.5
_VERDICT_NOISE = 0.25


def same_weights(a: Fingerprint, b: Fingerprint) -> bool:
    if a["model"] != b["model"]:
        return False
    gaps = []
    for (token, top), (other, other_top) in zip(a["tokens"], b["tokens"], strict=False):
        gaps += [abs(top[t] - other_top[t]) for t in top.keys() & other_top.keys()]
        if token != other:  # From here on they continue different texts.
            break
    if a["tokens"] and b["tokens"]:
        return bool(gaps) and fmean(gaps) <= _LOGPROB_NOISE
    differing = sum(x != y for x, y in zip(a["verdicts"], b["verdicts"], strict=False))
    return differing <= _VERDICT_NOISE * len(a["verdicts"])


class Weights:
    def __init__(self, judge: Judge, cache: Cache) -> None:
        self.judge, self.cache = judge, cache
        self._key = sha256(f"{judge.identity}\0weights".encode()).digest()
        self._name: str | None = None
        self._fresh_until, self._was_down = 0.0, False
        self._shared = InFlight()

    async def name(self, *, just_answered: bool = False) -> str:
        stale = time.monotonic() >= self._fresh_until or (self._was_down and just_answered)
        if self._name is None or stale:
            self._name = await self._shared.join(None, self._look)
            self._fresh_until = time.monotonic() + FRESH_SECONDS
        return self._name

    async def _look(self) -> str:
        self._was_down, new = False, secrets.token_hex(8)
        try:
            found = await self.judge.fingerprint()
        except JudgeUnavailable:
            # No other model is there, so a finished run can be repeated with its server off.
            self._was_down = True
            return self._name or next(iter(self._known()), new)
        except JudgeFailure as failure:
            if self._name is None:
                logging.getLogger("rubricate").warning(
                    f"Cannot tell which weights serve as {self.judge.name}, so the answers that "
                    f"earlier runs cached are not used: {failure}"
                )
            return self._name or new
        if found is None:
            return ""
        known = self._known()
        name = next((name for name, seen in known.items() if same_weights(seen, found)), new)
        latest_first = {name: found} | dict(list(known.items())[:_MOST_KNOWN])
        self.cache.put(self._key, self.judge.name, "weights", latest_first, b"")
        return name

    def _known(self) -> dict[str, Fingerprint]:
        return self.cache.get(self._key) or {}
