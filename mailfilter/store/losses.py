"""Notices a part of the store that has vanished, which would otherwise pass for a new one.

The state folder has a mark for each part that it has seen. A part that must be created despite its
mark gets a note, which stays until a restore or the administrator removes it.
"""

from contextlib import suppress
from pathlib import Path

from . import files

_CONTENTS = {"ledger": "lessons", "quarantine": "held mail", "people": "sender lists"}


class Mark:
    def __init__(self, folder: Path, part: str, store: str) -> None:
        """Make it before the part is opened, so that one which another creates is not missed."""
        self._folder, self._part, self._store = folder, part, store.encode() + b"\n"
        self._path, self._seen = folder / f"seen-{part}", False
        with suppress(OSError):
            self._seen = self._path.read_bytes() == self._store

    def opened(self, created: bool) -> None:
        if self._part not in _CONTENTS:  # recent mail is a convenience
            return
        with suppress(OSError):  # a full disk must not keep us from the store
            if not self._seen:
                files.create(self._path)
                self._path.write_bytes(self._store)
            elif created:
                files.create(_note(self._folder, self._part))


def noticed(state: str) -> dict[str, str]:
    """A sentence for each part."""
    return {
        part: f"the store's {contents} had vanished; run `mailfilter restore BACKUP`, or delete "
        f"{note} if another node has restored it or you need none"
        for part, contents in _CONTENTS.items()
        if (note := _note(Path(state), part)).exists()
    }


def settle(state: str) -> None:
    for part in _CONTENTS:
        _note(Path(state), part).unlink(missing_ok=True)


def _note(folder: Path, part: str) -> Path:
    return folder / f"{part}.lost"
