"""Proves a stream of witnesses, keeping every key's backend busy.

A feeder thread reads the stream while there is room. Each item gets a thread, which makes the
witness if it is a function and then waits for a lane. A key has at least two lanes, so one job
uploads while the other's kernels run; a small key on a GPU has more. Jobs take lanes as they become
ready, whatever their place in the stream: otherwise an early producer could wait for a pool buffer
that a later one holds.
"""

import queue
import threading
import traceback
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

from prover import _arrays
from prover._errors import BadInputError
from prover._native import StrPath, bounded
from prover._proof import Proof
from prover._proving_key import ProvingKey

if TYPE_CHECKING:
    from prover._cluster import Cluster

LANES_PER_KEY = 2


def prove_many(
    key: "ProvingKey | Sequence[ProvingKey] | Cluster",
    witnesses: Iterable[Any],
    *,
    generator: StrPath | None = None,
    producers: int | None = None,
    queue_size: int = 1,
) -> Generator[Proof | Exception, None, None]:
    """Yields, in order, each item's verified proof or the exception that it alone raised.

    key: one key, its copies from `ProvingKey.load_all`, or a `Cluster`.
    witnesses: anything that `prove` takes, or functions of no arguments that return it.
    generator: circom's .wasm or native program, which makes witnesses from named inputs.
    producers: how many of those functions, or generators, may run at once. By default one
        function, or a generator on each core.
    queue_size: items that may wait, beyond the producers' and each key's lanes.
    """
    keys = list(key) if isinstance(key, Sequence) else getattr(key, "_workers", [key])
    if not keys or not all(hasattr(each, "start") for each in keys):
        raise BadInputError("key", "it is not a loaded key", "use ProvingKey.load or load_all")
    if isinstance(witnesses, str | bytes | Mapping):
        raise BadInputError("witnesses", "it is one witness, not several", "put it in a list")
    if generator is not None:
        make = (keys[0] if isinstance(key, Sequence) else key)._generator(generator)
        producers = make.at_once() if producers is None else producers
        keys, witnesses = keys * make.copies_of_keys, (partial(make, each) for each in witnesses)
    producers = 1 if producers is None else producers
    if isinstance(witnesses, list | tuple):
        witnesses = [_after_current_stream(each) for each in witnesses]
    pipeline = _Pipeline(
        keys, bounded("producers", producers, 1), bounded("queue_size", queue_size, 0)
    )
    return pipeline.run(iter(witnesses))


def _after_current_stream(witness: Any) -> Any:
    """A CUDA stream is current per thread, so a GPU array is borrowed where it was made."""
    try:
        return _arrays.borrow(witness, "the witness") if _arrays.on_gpu(witness) else witness
    except BadInputError:
        return witness  # Its own job will report it.


def _lane_count(key: Any) -> int:
    return key._description["lanes"] if isinstance(key, ProvingKey) else LANES_PER_KEY


class _Pipeline:
    def __init__(self, keys: list[Any], producers: int, queue_size: int) -> None:
        self._lanes: queue.SimpleQueue[Any] = queue.SimpleQueue()
        counts = [_lane_count(key) for key in keys]
        for turn in range(max(counts)):  # In turns, so that few jobs still reach every key.
            for key, count in zip(keys, counts, strict=True):
                if turn < count:
                    self._lanes.put(key)
        window = producers + sum(counts) + queue_size
        self._room = threading.Semaphore(window)
        self._producing = threading.Semaphore(producers)
        self._threads = ThreadPoolExecutor(window, thread_name_prefix="prove_many")
        self._pending: queue.SimpleQueue[Future[Proof | Exception] | BaseException]
        self._pending = queue.SimpleQueue()
        self._closed = False

    def run(self, witnesses: Iterator[Any]) -> Generator[Proof | Exception, None, None]:
        # A daemon, since nothing can interrupt a stream that waits for its next item.
        threading.Thread(target=self._feed, args=(witnesses,), daemon=True).start()
        try:
            while isinstance(entry := self._pending.get(), Future):
                result = entry.result()
                self._room.release()
                yield result
            if not isinstance(entry, StopIteration):
                raise entry
        finally:
            self._closed = True
            self._room.release()
            self._threads.shutdown(wait=False, cancel_futures=True)

    def _feed(self, witnesses: Iterator[Any]) -> None:
        try:
            while self._room.acquire() and not self._closed:
                box = [_after_current_stream(next(witnesses))]
                self._pending.put(self._threads.submit(self._result, box))
        except BaseException as end:
            self._pending.put(end)

    def _result(self, box: list[Any]) -> Proof | Exception:
        try:
            return self._prove(box)
        except Exception as error:
            # Its frames hold the witness, whose buffer the pool needs back.
            link: BaseException | None = error
            while link is not None:
                traceback.clear_frames(link.__traceback__)
                link = link.__context__
            return error
        finally:
            box.clear()

    def _prove(self, box: list[Any]) -> Proof:
        """The box holds our only reference to the witness, which is let go once uploaded."""
        if callable(box[0]):
            with self._producing:
                self._stop_if_closed()
                box[0] = _after_current_stream(box[0]())
        key = self._lanes.get()
        try:
            self._stop_if_closed()
            proof: Proof = key.start(box.pop()).finish()
            return proof
        finally:
            self._lanes.put(key)

    def _stop_if_closed(self) -> None:
        if self._closed:
            raise CancelledError
