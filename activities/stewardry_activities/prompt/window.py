"""The part of the transcript that a prompt has, and making it smaller.

It shrinks only when it has outgrown its room, and then by a good deal. In between it only grows at its end, so a
provider's prompt cache keeps hitting.
"""

from dataclasses import dataclass, replace

from stewardry.records.messages import PromptMessage
from stewardry_activities.models.tokens import message_tokens

RECENT = 3
"""Steps that stay word for word as long as they fit."""


@dataclass(frozen=True)
class Window:
    messages: list[PromptMessage]
    """The goal is the first."""
    short_before: int = 0
    archived: int = 0

    @property
    def ranges(self) -> list[tuple[int, int]]:
        runs: list[tuple[int, int]] = []
        for number in (message.number for message in self.messages):
            first = runs.pop()[0] if runs and runs[-1][1] == number - 1 else number
            runs.append((first, number))
        return runs

    @property
    def has_shrunk(self) -> bool:
        return bool(self.short_before or self.archived)

    @property
    def latest_step(self) -> list[PromptMessage]:
        """The latest reply, and all that has come since."""
        replies = [index for index, message in enumerate(self.messages) if message.role == "assistant"]
        return self.messages[replies[-1] if replies else 1 :]

    def without(self, other: "Window") -> list[PromptMessage]:
        kept = {message.number for message in other.messages}
        return [message for message in self.messages if message.number not in kept]

    def since(self, step: int) -> list[PromptMessage]:
        """What came after a step's reply."""
        replies = [index for index, message in enumerate(self.messages) if message.role == "assistant"]
        return self.messages[replies[step - self.archived - 1] + 1 :] if step > self.archived else self.messages

    def digested(self, past: int) -> "Window":
        """Return the window with all older steps in short form, if those still whole take more than `past` tokens."""
        replies = [index for index, message in enumerate(self.messages) if message.role == "assistant"]
        older = self.messages[: replies[-RECENT]] if len(replies) > RECENT else []
        if sum(message_tokens(each) for each in older if each.short and each.number >= self.short_before) <= past:
            return self
        return replace(self, short_before=older[-1].number + 1)

    def compacted(self, room: int, target: int) -> "Window":
        """Return the window shrunk to `target` tokens, if that can be had from older steps.

        Otherwise it is shrunk to within `room`, as far as that can be.
        """
        work = _Compaction(self)
        older = max(0, len(work.steps) - RECENT)
        work.shorten(older, target)
        work.archive(older, target)
        if work.size > room * 0.9:
            work.drop_messages(older, target // 2)
        work.shorten(len(work.steps) - 1, room)
        work.archive(len(work.steps) - 1, room)
        if work.size > room:
            work.drop_messages(len(work.steps) - 1, min(target // 2, room // 4))
        return work.window()


class _Compaction:
    def __init__(self, window: Window) -> None:
        self._window, self._short_before, self._archived = window, window.short_before, 0
        self._sizes = {message.number: self._size(message) for message in window.messages}
        self.steps: list[list[PromptMessage]] = []
        """Each reply with its results, which leave together, so that no call is ever without its result."""
        self._from_people: list[PromptMessage] = []
        for message in window.messages[1:]:
            self.steps += [[]] if message.role == "assistant" else []
            by_a_person = message.role == "user" and not message.passing
            (self._from_people if by_a_person or not self.steps else self.steps[-1]).append(message)
        self.size = sum(self._sizes.values())

    def _size(self, message: PromptMessage) -> int:
        return message_tokens(message.shortened(self._short_before))

    def shorten(self, steps: int, down_to: int) -> None:
        for step in self.steps[self._archived : max(steps, 0)]:
            if self.size > down_to and step[-1].number >= self._short_before:
                self._short_before = step[-1].number + 1
                for message in step:
                    self.size += (size := self._size(message)) - self._sizes[message.number]
                    self._sizes[message.number] = size

    def archive(self, steps: int, down_to: int) -> None:
        while self.size > down_to and self._archived < steps:
            self.size -= sum(self._sizes.pop(message.number) for message in self.steps[self._archived])
            self._archived += 1

    def drop_messages(self, steps: int, down_to: int) -> None:
        """Let go of the oldest things that people said before a step, while they take more than `down_to`."""
        numbers = [message.number for message in self._from_people if message.number in self._sizes]
        taken = sum(self._sizes[number] for number in numbers)
        for number in [*numbers[2:], *numbers[:2]]:  # The first ones often set the terms for all that follows.
            if taken > down_to and self.steps and number < self.steps[max(steps, 0)][0].number:
                taken -= self._sizes[number]
                self.size -= self._sizes.pop(number)

    def window(self) -> Window:
        kept = [message for message in self._window.messages if message.number in self._sizes]
        archived = self._window.archived + self._archived
        return replace(self._window, messages=kept, short_before=self._short_before, archived=archived)
