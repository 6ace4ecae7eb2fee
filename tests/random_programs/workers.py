"""Checks seeds in other processes, so that a crash costs only its own seed."""

import collections
import faulthandler
import multiprocessing
import textwrap
from multiprocessing.connection import wait

import serrate as sr

from .check import Failure, check_seed
from .draws import draw_program
from .stateful import check_stateful

# Their number shares no factor with the step between seeds that check gradients.
_DEPTHS = (1, 1, 2, 1, 1, 3, 1)


def _depth_for(seed):
    return _DEPTHS[seed % len(_DEPTHS)]


def _work(pipe, device_names, given_depth):
    faulthandler.enable()
    devices = [sr.device(name) for name in device_names]
    for seed in iter(pipe.recv, None):
        counts, report = collections.Counter(), None
        depth = given_depth or _depth_for(seed)
        try:
            check_seed(seed, devices, counts, depth=depth)
            if depth == 1:
                check_stateful(seed, devices, counts)
        except Failure as failure:
            report = str(failure)
        pipe.send((counts, report))


def results(seeds, device_names, processes, depth):
    """The counts and the failure, or None, of each seed. Without a depth, the seed chooses one."""
    context, running = multiprocessing.get_context("spawn"), {}

    def start():
        pipe, theirs = context.Pipe()
        context.Process(target=_work, args=(theirs, device_names, depth)).start()
        return pipe

    def feed(pipe):
        seed = next(seeds, None)
        pipe.send(seed)
        if seed is not None:
            running[pipe] = seed

    for _ in range(processes):
        feed(start())
    while running:
        for pipe in wait(list(running)):
            seed = running.pop(pipe)
            try:
                yield pipe.recv()
            except (EOFError, ConnectionError):
                program = draw_program(seed, depth or _depth_for(seed))
                listing = textwrap.indent(program.listing({}), "    ")
                yield {"programs": 1}, f"seed {seed} ends its process:\n{listing}"
                pipe = start()
            feed(pipe)
