"""The Ray driver of a run: `RayLink` in src/cluster/ray_link.h, on the socket at standard input."""

import json
import os
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from opdiff._base.refusal import SetUpError
from opdiff._cluster.frames import HEAD, Kind, read_frames, write_frame
from opdiff._cluster.joining import import_ray, is_local, join
from opdiff._cluster.resources import resources_to_take
from opdiff._cluster.runner import Runner, RunnerError, sources_digest

_MOST_STARTS_PER_NODE = 3
_LOOK_SECONDS = 0.5
_PATIENCE_SECONDS = 120
"""How long a run goes without a runner, while a node may still come or become free."""
_CONNECT_SECONDS = 30


@dataclass
class _Post:
    """A runner's place, as its thread and the others share it."""

    node: str
    outbox: SimpleQueue[bytes] = field(default_factory=SimpleQueue)
    active: bool = True


class _Driver:
    def __init__(self, end: socket.socket, request: dict[str, Any]) -> None:
        self._end = end
        self._request = request
        self._writing = threading.Lock()
        self._posts: list[_Post] = []
        self._threads: list[threading.Thread] = []
        self._starts: Counter[str] = Counter()
        self._refused: set[str] = set()
        self._connected = threading.Event()
        self._ended = threading.Event()

    def tell(self, kind: Kind, number: int, body: bytes | str) -> None:
        data = body.encode(errors="replace") if isinstance(body, str) else body
        with self._writing:
            write_frame(self._end, HEAD.pack(kind, number) + data)

    def _listen(self) -> None:
        for frame in read_frames(self._end):
            kind, number = HEAD.unpack_from(frame)
            if kind == Kind.DISMISS:
                self._refused.add(self._posts[number].node)
            else:
                self._posts[number].outbox.put(frame[HEAD.size :])
        self._ended.set()
        if not self._connected.is_set():
            os._exit(0)

    def _give_up_connecting(self, address: str) -> None:
        # Ray itself would go on trying for many minutes.
        if not self._connected.wait(_CONNECT_SECONDS):
            self.tell(Kind.FAILED, 0, f"no Ray cluster answers at {address}")

    def drive(self, address: str) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        ray = import_ray(address)
        if not is_local(address):
            threading.Thread(target=self._give_up_connecting, args=[address], daemon=True).start()
        join(ray, address)
        self._connected.set()
        try:
            self._keep_nodes_busy(ray)
        finally:
            self._ended.set()
            for thread in self._threads:
                thread.join(_LOOK_SECONDS)
            ray.shutdown()

    def _keep_nodes_busy(self, ray: Any) -> None:
        plugins = self._request["settings"]["plugins"]
        payload = (
            # A kernel's entry is no path. A node finds its modules where the driver would.
            [Path(path).read_bytes() if os.path.isabs(path) else b"" for path in plugins],
            sources_digest(),
        )
        last_active = time.monotonic()
        while not self._ended.is_set():
            cluster = ray.cluster_resources()
            fitting = [
                node
                for node in ray.nodes()
                if node["Alive"]
                and resources_to_take(self._request, node["Resources"], node["Resources"], cluster)
            ]
            active = {post.node for post in self._posts if post.active}
            idle = [node for node in fitting if self._may_start(node["NodeID"], active)]
            free = _free_resources(ray, idle)
            for node in idle:
                taken = resources_to_take(
                    self._request, free[node["NodeID"]], node["Resources"], cluster
                )
                if taken:
                    self._place(ray, node, taken, payload)
            if active:
                last_active = time.monotonic()
            elif fitting and not idle:
                raise SetUpError("no node of the Ray cluster is left that can run these cases")
            elif time.monotonic() - last_active > _PATIENCE_SECONDS:
                raise SetUpError(
                    f"for {_PATIENCE_SECONDS} seconds, no node of the Ray cluster has had "
                    "a free CPU, and a free accelerator where the run needs one"
                )
            self._ended.wait(_LOOK_SECONDS)

    def _may_start(self, node: str, active: set[str]) -> bool:
        used_up = node in self._refused or self._starts[node] >= _MOST_STARTS_PER_NODE
        return node not in active and not used_up

    def _place(self, ray: Any, node: Any, taken: dict[str, int], payload: tuple[Any, ...]) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        request = {**self._request, "cores": taken["CPU"]}
        if len(taken) == 1:
            request["workers"] = min(request["workers"], taken["CPU"])
        actor = (
            ray.remote(Runner)
            .options(
                num_cpus=taken.pop("CPU"),
                num_gpus=taken.pop("GPU", 0),
                resources=taken,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
            )
            .remote()
        )
        number = len(self._posts)
        self._posts.append(_Post(node["NodeID"]))
        self._starts[node["NodeID"]] += 1
        self.tell(Kind.PLACED, number, f"{node['NodeManagerHostname']} ({node['NodeID'][:8]})")
        arguments = (ray, actor, number, (request, *payload))
        self._threads.append(threading.Thread(target=self._carry, args=arguments, daemon=True))
        self._threads[-1].start()

    def _carry(self, ray: Any, actor: Any, number: int, arguments: tuple[Any, ...]) -> None:
        post = self._posts[number]
        greeted = False
        try:
            # Another job may have taken the node in the meantime.
            ray.get(actor.start.remote(*arguments), timeout=_PATIENCE_SECONDS)
            while not self._ended.is_set() and post.node not in self._refused:
                frames = [post.outbox.get() for _ in range(post.outbox.qsize())]
                for frame in ray.get(actor.exchange.remote(frames)):
                    greeted = True
                    self.tell(Kind.MESSAGE, number, frame)
        # Whatever it was, the run must hear that these cases will not come back.
        except Exception as error:
            cause = getattr(error, "cause", None)
            if isinstance(cause, RunnerError) and not greeted:
                self._refused.add(post.node)
            self.tell(Kind.LOST, number, str(cause or error).strip() or type(error).__name__)
        finally:
            with suppress(Exception):
                ray.get(actor.stop.remote(), timeout=_LOOK_SECONDS)
            with suppress(Exception):
                ray.kill(actor)
            post.active = False


def _free_resources(ray: Any, nodes: list[Any]) -> dict[str, dict[str, float]]:
    """Ray tells what is free on each node only to a driver that is no `ray://` client."""
    if not nodes or ray.util.client.ray.is_connected():
        return {node["NodeID"]: node["Resources"] for node in nodes}
    free = ray._private.state.available_resources_per_node()
    return {node["NodeID"]: free.get(node["NodeID"], {}) for node in nodes}


def main(arguments: list[str]) -> int:
    address, request = arguments
    driver = _Driver(socket.socket(fileno=os.dup(0)), json.loads(request))
    try:
        driver.drive(address)
    except SetUpError as error:
        driver.tell(Kind.FAILED, 0, str(error))
        return 2
    return 0
