"""Any OpenAI-compatible chat server as a judge."""

from rubricate.judges.server.judge import ServerJudge

__all__ = ["ServerJudge"]
