"""The hosts that TF_CONFIG names, and how they keep in step. Alone, a host is its own chief."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from thervis.errors import ThervisError, listed
from thervis.progress import say

if TYPE_CHECKING:
    from thervis.backend import Replicas, Variables

_ROLES = ("chief", "worker")


@dataclass(frozen=True)
class Hosts:
    """Every host must call the same methods in the same order, since each waits for the rest."""

    index: int = 0
    count: int = 1
    cluster: Replicas | None = None

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    def replicas(self, part: int) -> Replicas | None:
        """The devices that share `part` examples at a time, if there are several."""
        from thervis import backend

        if self.cluster is None:
            return backend.local_replicas(most=part)
        if part < self.cluster.count:
            raise ThervisError(
                f"{self.cluster.count} devices cannot share {part} example(s) at a time. "
                "Raise batch, lower accumulate or use fewer hosts."
            )
        return self.cluster

    def share(self, part: int) -> range:
        """Which of `part` examples this host makes."""
        own = np.array_split(range(part), self.count)[self.index]
        return range(own[0], own[-1] + 1)

    @contextmanager
    def workplace(self, out: Path) -> Iterator[Path]:
        """Only the chief sees the run folder, so it does not matter whether disks are shared."""
        if self.is_chief:
            yield out
        else:
            with tempfile.TemporaryDirectory(prefix="thervis-") as scratch:
                yield Path(scratch)

    def exchange[T](self, value: T) -> list[T]:
        """Each host's value, the chief's first. It travels as JSON."""
        if self.cluster is None:
            return [value]
        return [json.loads(one) for one in self._exchange(json.dumps(value).encode())]

    def wait(self) -> None:
        self.exchange(None)

    def require_same(self, facts: Mapping[str, Any]) -> None:
        chiefs, *others = self.exchange(facts)
        for number, theirs in enumerate(others, 1):
            if odd := [
                name for name in {**chiefs, **theirs} if chiefs.get(name) != theirs.get(name)
            ]:
                raise ThervisError(
                    f"Host {number} differs from the chief in: {listed(odd)}. "
                    "Give every host the same command, data and number of GPUs."
                )

    def copy_from_chief(self, state: Variables) -> None:
        for variable in state if self.cluster else ():
            own = np.asarray(variable.numpy())
            chiefs = self._exchange(own.tobytes() if self.is_chief else b"")[0]
            variable.assign(np.frombuffer(chiefs, own.dtype).reshape(own.shape))

    def _exchange(self, payload: bytes) -> list[bytes]:
        """Each host fills its own stretch of a row of zeros, and the rows are added."""
        assert self.cluster is not None
        sizes = np.zeros(self.count, np.int64)
        sizes[self.index] = len(payload)
        bounds = list(accumulate(self.cluster.total(sizes).tolist(), initial=0))
        row = (bytes(bounds[self.index]) + payload).ljust(8 * (bounds[-1] // 8 + 1), b"\0")
        full = self.cluster.total(np.frombuffer(row, np.int64)).tobytes()
        return [full[bounds[host] : bounds[host + 1]] for host in range(self.count)]


ALONE = Hosts()


@contextmanager
def joined() -> Iterator[Hosts]:
    """Meet the other hosts, if there are any, and leave together with them."""
    index, count = place_in_cluster()
    if count == 1:
        yield ALONE
        return
    from thervis import backend

    say(f"Host {index} of hosts 0 to {count - 1}: waiting for the others.")
    with backend.cluster() as cluster:
        hosts = Hosts(index, count, cluster)
        hosts.require_same({"GPUs": cluster.local_count})
        yield hosts
        hosts.wait()


def place_in_cluster() -> tuple[int, int]:
    """This host's number, where the chief's is 0, and how many hosts there are."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not (cluster := config.get("cluster")):
            return 0, 1
        if odd := sorted(cluster.keys() - set(_ROLES)):
            raise ValueError(f"thervis has no use for the role {odd[0]}")
        addresses = [address for role in _ROLES for address in cluster.get(role, ())]
        if not all(
            address.rpartition(":")[2].isdigit() and ":" in address for address in addresses
        ):
            raise ValueError("each role needs a list of HOST:PORT")
        if len(set(addresses)) < len(addresses) or len(cluster.get("chief", ())) > 1:
            raise ValueError("an address or the chief comes twice")
        tasks = [(role, at) for role in _ROLES for at in range(len(cluster.get(role, ())))]
        if (task := (config["task"]["type"], config["task"]["index"])) not in tasks:
            raise ValueError("its task is not in its cluster")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ThervisError(
            f"TF_CONFIG cannot be used ({cause}). Unset it, or write it as "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from error
    return tasks.index(task), len(tasks)
