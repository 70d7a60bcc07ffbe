"""The decisions that make a query, kept as a tree so that the query can be made again from a smaller tree.

Every tree gives a valid query: a missing decision counts as 0, and the generators put their simplest option first.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TypeVar

T = TypeVar("T")


@dataclass
class Node:
    label: str
    picks: list[int] = field(default_factory=list)
    children: list[Node] = field(default_factory=list)

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()


NOTHING = Node("")


class Choices:
    """Decides at random, or as an earlier tree did, and records the decisions in `tree`."""

    def __init__(self, source: Random | Node) -> None:
        self.random = source if isinstance(source, Random) else None
        self.guide = source if isinstance(source, Node) else NOTHING
        self.tree = self.node = Node("query")

    def below(self, limit: int) -> int:
        if self.random:
            pick = int(self.random.random() * limit)
        else:
            place = len(self.node.picks)
            pick = self.guide.picks[place] % limit if place < len(self.guide.picks) else 0
        self.node.picks.append(pick)
        return pick

    def one_of(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def chance(self, percent: int) -> bool:
        return self.below(100) >= 100 - percent

    def part(self, label: str, make: Callable[[], T]) -> T:
        """Keeps the decisions of `make` apart, so that changing them leaves the others as they were."""
        node, guide = self.node, self.guide
        place = len(node.children)
        self.node = Node(label)
        self.guide = guide.children[place] if place < len(guide.children) else NOTHING
        node.children.append(self.node)
        made = make()
        self.node, self.guide = node, guide
        return made

    def several(self, least: int, most: int, make: Callable[[], T]) -> list[T]:
        return self.part("list", lambda: [self.part("item", make) for _ in range(least + self.below(most - least + 1))])

    def maybe(self, percent: int, make: Callable[[], str]) -> str:
        return self.part("option", lambda: make() if self.chance(percent) else "")
