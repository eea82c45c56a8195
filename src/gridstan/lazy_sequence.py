"""A sequence that creates its items on access."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class LazySequence[Item](Sequence[Item]):
    """Create each item from its index, since there may be one for each of 100,000 groups."""

    create_item: Callable[[int], Item]
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Item:  # type: ignore[override]  # Slices are unsupported.
        return self.create_item(range(self.length)[index])
