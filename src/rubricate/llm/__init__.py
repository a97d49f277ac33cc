"""Talk to OpenAI-compatible chat servers, for judges, policies and editors alike.

    client → sender → throttle → transport → the endpoint

Only `client`, `sender` and `transport` load aiohttp, so a run with no server never imports them.
"""
