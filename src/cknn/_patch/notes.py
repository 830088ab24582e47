"""Keeping something about a model outside it, where no pickle, copy or clone can find it."""

import weakref
from typing import Generic, TypeVar

Note = TypeVar("Note")


class Notes(Generic[Note]):
    """A note for each model, which goes when the model does.

    Unlike a `WeakKeyDictionary`, it serves models that cannot be hashed or that equal each other,
    and it can be listed while another thread adds to it.
    """

    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[object], Note]] = {}

    def get(self, model: object) -> Note | None:
        return self._entries.get(id(model), (None, None))[1]

    def set(self, model: object, note: Note) -> None:
        key = id(model)
        self._entries[key] = weakref.ref(model, lambda _: self._entries.pop(key, None)), note

    def pop(self, model: object) -> None:
        self._entries.pop(id(model), None)

    def clear(self) -> None:
        self._entries.clear()

    def models(self) -> list[object]:
        models = [reference() for reference, _ in self._entries.copy().values()]
        return [model for model in models if model is not None]
