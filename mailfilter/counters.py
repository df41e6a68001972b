"""Numbers that the workers and the supervisor share. Each worker writes only its own row."""

import mmap
from enum import IntEnum
from typing import TypeAlias

ROWS = 256
Tally: TypeAlias = "memoryview[float]"


class Count(IntEnum):
    # What is true of a worker now; cleared when it ends.
    HEARTBEAT = 0
    SESSIONS = 1
    POSITION = 2
    LAG = 3
    CHECKED = 4  # when the store last answered
    # Counters, which outlive a worker.
    HAM = 5
    UNSURE = 6
    SPAM = 7
    UNTRAINED = 8
    UNSCORED = 9
    DELIVERED = 10
    TAGGED = 11
    QUARANTINED = 12
    REJECTED = 13
    DEFERRED = 14
    REFUSED = 15
    LEARNED = 16
    SENT = 17
    BYTES = 18
    SECONDS = 19
    UPSTREAM_ERRORS = 20
    RECENT_DROPPED = 21
    RESTARTS = 22
    LOG_DROPPED = 23


class Counters:
    def __init__(self) -> None:
        width = len(Count)
        cells = memoryview(mmap.mmap(-1, ROWS * width * 8)).cast("d")
        self.rows = [cells[row * width : (row + 1) * width] for row in range(ROWS)]

    def clear(self, row: int) -> None:
        for count in range(Count.HAM):
            self.rows[row][count] = 0

    def total(self, count: Count) -> float:
        return sum(row[count] for row in self.rows)

    def live(self, count: Count) -> list[float]:
        return [row[count] for row in self.rows if row[Count.HEARTBEAT]]
