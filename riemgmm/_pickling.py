"""Pickles that later releases can open."""

from typing import Any, ClassVar


class Versioned:
    """An object that pickles as a version number and a state. A bare state is version 0.

    A subclass that changes its state raises `_version`, and migrates older ones in `_restore`.
    """

    _version: ClassVar[int] = 1

    def __getstate__(self) -> dict[str, Any]:
        return {"version": self._version, "state": self._state()}

    def __setstate__(self, stored: Any) -> None:
        if not (isinstance(stored, dict) and stored.keys() == {"version", "state"}):
            stored = {"version": 0, "state": stored}
        if stored["version"] > self._version:
            raise ValueError(
                f"This {type(self).__name__} was pickled by a later riemgmm. Upgrade to open it."
            )
        self._restore(stored["state"], stored["version"])

    def _state(self) -> Any:
        return dict(vars(self))

    def _restore(self, state: Any, version: int) -> None:
        vars(self).update(state)
