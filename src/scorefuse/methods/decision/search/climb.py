"""Kernels of the descent: sweep one threshold at a time, choosing the rule anew as it moves."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scorefuse.base.arrays import Bools, Ints
from scorefuse.base.compiled import kernel
from scorefuse.methods.decision.search.closure import Lattice, close
from scorefuse.methods.decision.search.restarts import Kicks

PINNED = 1 << 60  # added to a pattern's gain, this fixes the answer to it


class Board(NamedTuple):
    """The rows, and where the search stands among them."""

    order: NDArray[np.uint32]
    cuttable: Bools
    gains: Ints
    monotone: bool
    patience: int  # a sweep turns back once it is this far below its best
    cuts: Ints
    patterns: NDArray[np.uint16]  # of each row
    sums: Ints  # the gain of each pattern
    trial_sums: Ints  # a copy for sweeps to spoil
    table: Bools  # the best monotone rule at `cuts`


@kernel
def _move(board: Board, detector: int, cut: int) -> None:
    order, gains, patterns, sums = board.order[detector], board.gains, board.patterns, board.sums
    bit = np.uint16(1 << (len(board.cuts) - 1 - detector))
    old = board.cuts[detector]
    for position in range(min(old, cut), max(old, cut)):
        row = order[np.uint64(position)]
        sums[patterns[row]] -= gains[row]
        patterns[row] ^= bit
        sums[patterns[row]] += gains[row]
    board.cuts[detector] = cut


@kernel
def _sweep(board: Board, detector: int, reach: int, pinned: int) -> int:
    """Return the best cut within `reach`. Each pattern takes its better answer, unless pinned to the table."""
    order, cuttable = board.order[detector], board.cuttable[detector]
    gains, patterns, sums = board.gains, board.patterns, board.trial_sums
    bit = np.uint16(1 << (len(board.cuts) - 1 - detector))
    start = board.cuts[detector]
    best, best_cut = 0, start
    for up in range(2):
        for pattern in range(len(sums)):
            sums[pattern] = board.sums[pattern] + (pinned if board.table[pattern] else -pinned)
        cut, change = start, 0
        for _ in range(min(reach, len(order) - start if up else start)):
            cut += 2 * up - 1
            row = order[np.uint64(cut - up)]
            leaves, joins = patterns[row], patterns[row] ^ bit
            change -= max(sums[leaves], 0) + max(sums[joins], 0)
            sums[leaves] -= gains[row]
            sums[joins] += gains[row]
            change += max(sums[leaves], 0) + max(sums[joins], 0)
            if cuttable[np.uint64(cut)]:
                if change > best:
                    best, best_cut = change, cut
                elif change < best - board.patience:
                    break
    return best_cut


@kernel
def _gain(board: Board, room: Lattice, to_beat: int) -> int:
    """The gain of the best rule at the present cuts. A monotone rule that beats `to_beat` is kept."""
    gain = 0
    for pattern in range(len(board.sums)):
        gain += max(board.sums[pattern], 0)
    if board.monotone and gain > to_beat:
        gain = close(board.sums, room)
        if gain > to_beat:
            for pattern in range(len(board.sums)):
                board.table[pattern] = room.accepted[pattern]
    return gain


@kernel
def climb(board: Board, room: Lattice, starts: Ints, kicks: Kicks, reached: Ints) -> None:
    """Replace each start by the best cuts found from it, and put their gains in `reached`."""
    detectors, rows = board.order.shape
    for start in range(len(starts)):
        best = starts[start]
        reached[start] = -1
        for kick in range(kicks.reaches.shape[1]):
            detector = kick % detectors
            for moved in range(detectors):
                cut = min(max(best[moved] + kicks.shifts[start, kick, moved], 0), rows)
                _move(board, moved, nearest_cut(board.cuttable[moved], cut))
                if kicks.shifts[start, kick, moved]:
                    detector = moved  # swept last, or it would only jump back
            gain, settled = _gain(board, room, np.int64(-1)), 0
            while settled < detectors:
                detector = (detector + 1) % detectors
                settled += 1
                # A free sweep may overrate a cut for monotone rules. Then keep the rule and sweep again.
                for pinned in range(2 if board.monotone else 1):
                    old = board.cuts[detector]
                    cut = _sweep(board, detector, kicks.reaches[start, kick], pinned * PINNED)
                    if cut != old:
                        _move(board, detector, cut)
                        found = _gain(board, room, gain)
                        if found > gain:
                            gain, settled = found, 1
                            break
                        _move(board, detector, old)
            if gain >= reached[start]:
                reached[start] = gain
                for moved in range(detectors):
                    best[moved] = board.cuts[moved]


@kernel
def nearest_cut(cuttable: Bools, position: int) -> int:
    """The closest position that splits no equal scores. There always is one."""
    distance = 0
    while True:
        if position + distance < len(cuttable) and cuttable[position + distance]:
            return position + distance
        if position >= distance and cuttable[position - distance]:
            return position - distance
        distance += 1
