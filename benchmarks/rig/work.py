"""The work, which is the same for every contender. The peers import it too, so it needs only the standard library."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from uuid import uuid4

MODEL = "gpt-4.1-mini"
INSTRUCTIONS = "Read the pages that you are asked to read, one at a time and in order. Then say that you have."
ANSWER = "I have read them all."
PAGE_BYTES = 2048

_WORDS = [
    f"{start}{middle}{end}" for start in "bcdfghlmnprst" for middle in "aeiou" for end in ("ll", "nd", "st", "ck")
]
_TEXT = " ".join(random.Random(0).choices(_WORDS, k=20_000))

pages_read: list[tuple[str, int]] = []
"""Every call of the tool in this process."""


async def read_page(book: str, page: int) -> str:
    """Read one page of a book.

    Args:
        book: The book's name.
        page: The page's number, from 1.
    """
    pages_read.append((book, page))
    start = hash((book, page)) % (len(_TEXT) - PAGE_BYTES)
    return f"{heading(book, page)} {_TEXT[start : start + PAGE_BYTES]}"[:PAGE_BYTES]


def heading(book: str, page: int) -> str:
    return f"Page {page} of {book}."


@dataclass(frozen=True, kw_only=True)
class Workload:
    """A step is one model call. Each step of a task but the last asks for one page, and the last answers."""

    tasks: int
    steps: int
    at_once: int
    compact: bool = False
    """Whether Stewardry keeps its prompts within 8,000 tokens."""
    writes: bool = False
    """Whether Stewardry is told that the tool writes. The peers have no ledger, and run it as they run any tool."""
    durable: bool = False
    """Whether each commit in Postgres waits for the disk."""
    name: str = field(default_factory=lambda: uuid4().hex[:8])

    @property
    def books(self) -> list[str]:
        """One for each task, and that task's id."""
        return [f"book-{self.name}-{number}" for number in range(self.tasks)]

    @property
    def all_steps(self) -> int:
        return self.tasks * self.steps

    @property
    def all_pages(self) -> int:
        return self.tasks * (self.steps - 1)

    def goal(self, book: str) -> str:
        return f"Read {self.steps - 1} pages of {book}."


RunTask = Callable[[Workload, str], Awaitable[object]]
"""Runs the task for one book to its end, and returns its output."""


async def perform(workload: Workload, run_task: RunTask) -> None:
    books = iter(workload.books)

    async def lane() -> None:
        for book in books:
            if (output := await run_task(workload, book)) != ANSWER:
                raise RuntimeError(f"The task {book} ended with {output!r}, which is not the model's answer.")

    await asyncio.gather(*(lane() for _ in range(workload.at_once)))
