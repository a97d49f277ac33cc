"""The scorer over HTTP, with one cache and one rate limit for all of a trainer's workers."""

from rubricate.trainers.service.app import listen, make_app
from rubricate.trainers.service.endpoints import Service

__all__ = ["Service", "listen", "make_app"]
