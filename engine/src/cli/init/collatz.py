"""Follows the Collatz chain of each number from START up to END. Put your own work here."""

import json
import sys


def steps_to_one(number: int) -> int:
    steps = 0
    while number != 1:
        number = 3 * number + 1 if number % 2 else number // 2
        steps += 1
    return steps


start, end = map(int, sys.argv[1:])
lengths = {number: steps_to_one(number) for number in range(start, end)}
longest = max(lengths, key=lengths.__getitem__)

# Print what you like before it: the last line is the result.
print(json.dumps({"steps": sum(lengths.values()), "number": longest, "length": lengths[longest]}))
