"""Counts the primes from START up to END: python3 primes.py START END"""

import json
import math
import sys


def sieve(start: int, end: int) -> bytearray:
    """One byte for each number of the range, which is 1 if it is prime."""
    flags = bytearray([1]) * (end - start)
    for number in range(start, min(2, end)):
        flags[number - start] = 0
    if end > 4:
        for prime, is_prime in enumerate(sieve(0, math.isqrt(end - 1) + 1)):
            if is_prime:
                first = max(prime * prime, start + -start % prime)
                flags[first - start :: prime] = bytes(len(range(first, end, prime)))
    return flags


start, end = map(int, sys.argv[1:])
flags = sieve(start, end)
largest = start + flags.rindex(1) if 1 in flags else 0
print(json.dumps({"primes": flags.count(1), "largest": largest}))
