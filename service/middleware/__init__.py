"""ASGI middleware, written against the bare protocol because it runs on every estimate."""
