"""What an HTTP error means for the run."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from rubricate.errors import JudgeFailure, JudgeUnavailable
from rubricate.judges.server.replies import Refused

_OVERFLOW = re.compile(
    r"context.(length|size|window)|longer than the maximum|prompt is too long|maximum model len"
    r"|max_model_len|max_(completion_)?tokens\W{0,3} (is too large|must be (less|at most))",
    re.IGNORECASE,
)
_QUOTA = re.compile(
    r"insufficient.(quota|balance)|credit balance|billing_hard|budget.(has.been.)?exceeded",
    re.IGNORECASE,
)
_RATE_LIMIT = re.compile(r"rate.?limit|too many requests", re.IGNORECASE)
SPENT_ON_REASONING = re.compile(r"max_tokens or model output limit was reached")
_NO_MODEL = re.compile(
    r"model_not_found|model not exist|(invalid|unknown|no such) model"
    r"|model\b[^{}]{0,120}(does not exist|not found)",
    re.IGNORECASE,
)
_FILTER = re.compile(r"content.(filter|policy|management)|invalid_prompt|moderation", re.IGNORECASE)
_ECHO = re.compile(
    r"<(conversation|response|questions?)\b.*</(conversation|response|question)\w*>", re.DOTALL
)
_BAD_KEY = re.compile(r"(invalid|incorrect).api.key|api key not valid", re.IGNORECASE)


class Transient(Exception):
    """The same request may work later, or on another replica."""

    def __init__(self, message: str, *, wait: float = 0.0, crowded: bool = False) -> None:
        super().__init__(message)
        self.wait, self.crowded = wait, crowded


class RateLimited(Transient):
    """The server is well, and wants fewer requests."""


class Down(Transient):
    """The connection broke, or a proxy has no server behind it, or the model is loading."""


class Unreachable(Down):
    """Nothing listens at the address."""


class TimedOut(Transient):
    """The deadline passed."""


class Rejected(Exception):
    """The server does not take the request as it was put."""

    def __init__(self, message: str, complaint: str) -> None:
        super().__init__(message)
        self.complaint = complaint


class Overflow(JudgeFailure):
    def __init__(self, detail: str) -> None:
        super().__init__(
            f"context overflow: the prompt, rubric and response are too long for the judge, so "
            f"serve it with a longer context ({detail})",
            blame="response",
        )


def error_for(status: int, body: str, headers: Mapping[str, str], model: str) -> Exception:
    said = f"HTTP {status}: {' '.join(body.split())[:300]}"
    body = _ECHO.sub("", body)  # In an echo of our request, a response could write its own error.
    # llama.cpp's "Context size has been exceeded" is about all of its slots, not this request.
    if status == 500 and _OVERFLOW.search(body) and "has been exceeded" not in body:
        return Overflow(said)
    if status in (408, 409, 425) or (status >= 500 and status != 501):
        kind = Down if status in (502, 503, 504) else Transient
        return kind(said, wait=retry_after(headers), crowded=status in (503, 529))
    if status == 402 or _QUOTA.search(body):
        return JudgeUnavailable(
            f"the judge's quota is spent: add credit or change the key ({said})"
        )
    if status == 429:
        return RateLimited(said, wait=retry_after(headers), crowded=True)
    if _FILTER.search(body):
        return Refused(f"the judge's content filter refused the request ({said})")
    if status == 403 and "logprob" in body:
        return Rejected(said, "logprobs")
    if status in (401, 403) or _BAD_KEY.search(body):
        return JudgeUnavailable(
            f"the judge rejected the API key (HTTP {status}): set RUBRICATE_API_KEY"
        )
    if status == 413 or _OVERFLOW.search(body):
        return Overflow(said)
    if _NO_MODEL.search(body):
        return JudgeUnavailable(f"the server has no model {model!r}: check --model ({said})")
    if status in (404, 405) or 300 <= status < 400:
        return JudgeUnavailable(
            f"no chat endpoint or model there: check that --judge ends in /v1, and --model ({said})"
        )
    return Rejected(said, body[:2000])


def status_inside(reply: dict[str, Any], body: str) -> int:
    """The status of an error that a gateway reports inside a 200."""
    error = reply.get("error")
    code = str((error if isinstance(error, dict) else reply).get("code"))
    if re.fullmatch("[45][0-9][0-9]", code):
        return int(code)
    return 429 if _RATE_LIMIT.search(body) or _QUOTA.search(body) else 500


def retry_after(headers: Mapping[str, str]) -> float:
    """Seconds that the server asks us to wait, in any of the ways that servers say so."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    seconds = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
    return max(
        sum(
            float(amount) * seconds[unit]
            for amount, unit in re.findall(
                r"(\d+(?:\.\d+)?)(ms|s|m|h)", headers.get(f"x-ratelimit-reset-{kind}", "")
            )
            if headers.get(f"x-ratelimit-remaining-{kind}") == "0"
        )
        for kind in ("requests", "tokens")
    )
