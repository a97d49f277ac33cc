"""Talk to OpenAI-compatible chat servers, for judges, policies and editors alike.

    client → sender → throttle → transport → the endpoint

`client.ChatClient` is not imported here, so that a run with no server never loads aiohttp.
"""

from rubricate.llm.cache import Cache
from rubricate.llm.chat import BadReply, Generation, Outage, Overflow, Usage, json_object
from rubricate.llm.endpoint import CONTROL, EDITOR, JUDGE, POLICY, Endpoint, is_server

__all__ = [
    "CONTROL",
    "EDITOR",
    "JUDGE",
    "POLICY",
    "BadReply",
    "Cache",
    "Endpoint",
    "Generation",
    "Outage",
    "Overflow",
    "Usage",
    "is_server",
    "json_object",
]
