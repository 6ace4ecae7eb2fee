"""The most memory that one call holds at once, beyond what was held before it."""

import itertools

import serrate as sr
from bench.libraries import load
from bench.machine import Machine
from bench.timing import Call


def serrate_peak(call: Call, machine: Machine) -> int:
    machine.synchronize()
    sr.reset_peak(machine.device)
    before = sr.stats(machine.device).bytes_in_use
    call()
    return sr.stats(machine.device).bytes_peak - before


def torch_peak(call: Call, machine: Machine) -> int:
    torch = load("torch")
    if machine.is_gpu:
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        return int(torch.cuda.max_memory_allocated() - before)
    # On the CPU only the profiler sees PyTorch's allocations.
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        call()
    changes = (each for each in profile.kineto_results.events() if each.name() == "[memory]")
    in_order = sorted(changes, key=lambda each: each.start_ns())
    return int(max(itertools.accumulate(each.nbytes() for each in in_order)))
