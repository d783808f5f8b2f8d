"""The second process of `debugging`. Each line that it reads has the tokens of the activities that are running.

While no lines come, it sends their heartbeats. Until then it imports next to nothing.
"""

import sys
import threading
from queue import Empty, SimpleQueue

_SILENCE = 1.5


def main(address: str) -> None:
    lines: SimpleQueue[str] = SimpleQueue()

    def read() -> None:
        for line in sys.stdin:
            lines.put(line)
        lines.put("")

    threading.Thread(target=read, daemon=True).start()
    latest = "\n"
    while latest:
        try:
            latest = lines.get(timeout=_SILENCE)
        except Empty:
            _beat(address, latest.split())


def _beat(address: str, tokens: list[str]) -> None:
    import asyncio
    from contextlib import suppress

    from stewardry.settings import Settings

    async def beat() -> None:
        temporal = await Settings(temporal_address=address or None).connect_temporal()
        handles = [temporal.get_async_activity_handle(task_token=bytes.fromhex(token)) for token in tokens]
        await asyncio.gather(*(handle.heartbeat() for handle in handles), return_exceptions=True)

    with suppress(Exception):  # The activities then time out, as they would without this process.
        asyncio.run(asyncio.wait_for(beat(), 5))


if __name__ == "__main__":
    main(sys.argv[1])
