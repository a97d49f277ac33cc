"""From what a trainer hands over to a rollout: from token ids where it has them, else from text."""

from rubricate.trainers.reading.text import from_decoded, from_messages
from rubricate.trainers.reading.tokens import TokenReader, TokenTurn

__all__ = ["TokenReader", "TokenTurn", "from_decoded", "from_messages"]
