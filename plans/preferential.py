"""Prints a preferential-attachment graph as an edge list, for timing `kind: bfs`.

usage: python3 preferential.py VERTICES LINKS > graph.txt

It starts from LINKS + 1 vertices that are all joined. Each later one joins LINKS others, chosen in
proportion to their degrees. Ids are shuffled, so that they tell nothing of a vertex's age.
"""

import random
import sys


def main(vertices: int, links: int) -> None:
    # Only `random()` gives the same stream in every version of Python.
    draw = random.Random(0).random
    ids = sorted(range(vertices), key=lambda _: draw())
    ends: list[int] = []
    for age, vertex in enumerate(ids):
        chosen = set(ids[:age]) if age <= links else set()
        while age > links > len(chosen):
            chosen.add(ends[int(draw() * len(ends))])
        others = sorted(chosen)
        ends += others + [vertex] * len(others)
        sys.stdout.write("".join(f"{vertex} {other}\n" for other in others))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
