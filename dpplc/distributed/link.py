"""Round trips to the workers.

A sweep makes about ten requests in a row, and a task for each would wait on the scheduler. So
requests go straight to a handler on each worker, over Dask's own connections and its security.
"""

import asyncio
import threading
from collections.abc import Mapping
from contextlib import suppress

from distributed import Client

from dpplc.distributed.worker import OPERATION

_PROBE_SECONDS = 3.0
_ROLL_CALL_SECONDS = 0.25


class Link:
    """Asks workers directly, or through the scheduler if the client cannot reach them."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._direct: dict[str, bool] = {}

    def ask(self, questions: Mapping[str, bytes], cancelled: threading.Event) -> list[bytes]:
        """Put each worker's question to it at once. Return the answers that come."""
        return self._client.sync(self._ask_all, questions, cancelled)

    async def _ask_all(
        self, questions: Mapping[str, bytes], cancelled: threading.Event
    ) -> list[bytes]:
        calls = {
            asyncio.ensure_future(self._ask(address, question)): address
            for address, question in questions.items()
        }
        try:
            # A host that has vanished closes no connection; only the scheduler can tell.
            while pending := (await asyncio.wait(calls, timeout=_ROLL_CALL_SECONDS))[1]:
                live = await self._client.scheduler.ncores()
                if cancelled.is_set() or any(calls[call] not in live for call in pending):
                    break
            return [answer for call in calls if call.done() and (answer := call.result())]
        finally:
            for call in calls:
                call.cancel()

    async def _ask(self, address: str, question: bytes) -> bytes | None:
        with suppress(OSError):
            if address not in self._direct:
                self._direct[address] = await self._reaches(address)
            if self._direct[address]:
                return await getattr(self._client.rpc(address), OPERATION)(question=question)
            message = {"op": OPERATION, "question": question}
            return await self._client.scheduler.proxy(msg=message, worker=address)
        return None

    async def _reaches(self, address: str) -> bool:
        if self._client.direct_to_workers is not False:
            with suppress(OSError):
                await asyncio.wait_for(self._client.rpc(address).identity(), _PROBE_SECONDS)
                return True
        return False
