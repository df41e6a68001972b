"""Numbers that the workers and the supervisor share. Each worker writes only its own row."""

import mmap
from enum import IntEnum

ROWS = 256


class Cell(IntEnum):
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
    BYTES = 17
    SECONDS = 18
    UPSTREAM_ERRORS = 19
    RECENT_DROPPED = 20
    RESTARTS = 21


class Board:
    def __init__(self) -> None:
        width = len(Cell)
        cells = memoryview(mmap.mmap(-1, ROWS * width * 8)).cast("d")
        self.rows = [cells[row * width : (row + 1) * width] for row in range(ROWS)]

    def clear(self, row: int) -> None:
        for cell in range(Cell.HAM):
            self.rows[row][cell] = 0

    def total(self, cell: Cell) -> float:
        return sum(row[cell] for row in self.rows)

    def live(self, cell: Cell) -> list[float]:
        return [row[cell] for row in self.rows if row[Cell.HEARTBEAT]]
