"""What pickles name in this module, which therefore may not move."""

from typing import Any

import dpplc


def unpickle_model(data: bytes) -> "dpplc.Model":
    return dpplc.Model._from_bytes(data)


def __getattr__(name: str) -> Any:
    if name != "load":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return dpplc.load
