"""Timing and memory, for the speed benchmarks."""

import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor

import psutil


def best_time(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def time_and_memory(prepare, *arguments):
    """Run prepare(*arguments)() in a new process. Return its seconds, and the process's peak memory in bytes.

    The memory is all that is resident, the interpreter and libraries too, less pages of mapped files.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_watch, prepare, arguments).result()


def _watch(prepare, arguments):
    work, process, done, seen = prepare(*arguments), psutil.Process(), threading.Event(), [0]

    def poll():
        while not done.wait(0.01):
            memory = process.memory_info()
            seen.append(memory.rss - getattr(memory, "shared", 0))

    threading.Thread(target=poll, daemon=True).start()
    seconds = best_time(work, repeats=1)
    done.set()
    return seconds, max(seen)
