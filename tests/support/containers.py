"""Takes a container apart and seals it again, from the documented layout alone."""

import hashlib
import json
import struct


def split(data: bytes) -> tuple[dict, bytes]:
    """Return the index and the arrays' bytes."""
    (length,) = struct.unpack_from("<I", data, 12)
    return json.loads(data[24 : 24 + length]), data[24 + length : -32]


def seal(index: dict, blocks: bytes, version: int = 1) -> bytes:
    """Return a file with the right sizes and checksum, whatever is in it."""
    text = json.dumps(index).encode()
    sizes = struct.pack("<IIQ", version, len(text), 24 + len(text) + len(blocks) + 32)
    body = b"\x89DPPLC\r\n" + sizes + text + blocks
    return body + hashlib.sha256(body).digest()
