"""Keeping a Redis server on the eviction policy that the feed names."""

import inspect
import logging
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, Self

from xxhash import xxh3_64_intdigest

from hedgerow.client.http import Client
from hedgerow.client.writing import new_id
from hedgerow.errors import InputError
from hedgerow.events.paging import PolicyRecord

log = logging.getLogger(__name__)

POLICIES = ("allkeys-lru", "allkeys-lfu", "allkeys-random")
MOST_WAITING = 1_000_000  # While the service is away, older accesses are dropped.
BATCH = 20_000
FULL = 0.9  # The share of `maxmemory` from which the server counts as full.
RESIZE = 1.3  # The shadows start afresh once the number of keys is off by this factor.
SETTLING = 16  # For so many cache sizes of accesses, the feed's first policy is only a guess, and is not obeyed.

_READS = {"GET", "GETEX", "GETRANGE", "HGET", "HGETALL", "HMGET", "JSON.GET", "LRANGE", "SMEMBERS", "ZRANGE"}
_READS |= {"HKEYS", "HVALS", "LINDEX", "ZRANGEBYSCORE", "ZREVRANGE", "ZSCORE"}
_WRITES = {"SET", "SETEX", "PSETEX", "SETNX", "GETSET", "INCRBY", "HSET", "HMSET", "JSON.SET", "RPUSH", "LPUSH"}
_WRITES |= {"APPEND", "DECRBY", "HINCRBY", "HSETNX", "INCRBYFLOAT", "SADD", "ZADD", "ZINCRBY"}
_DELETES = {"DEL", "UNLINK", "GETDEL"}


def _found(reply: Any) -> bool:
    return any(item is not None for item in reply) if isinstance(reply, list | dict | set) else reply is not None


def touches(command: Sequence[Any], reply: Any) -> Iterator[tuple[Any, int]]:
    """The keys that a command used, each with 1, or with 0 if it was deleted.

    A read that misses leaves no mark in Redis. The write that follows it is the access.

    >>> list(touches(["MGET", "a", "b"], [None, b""])), list(touches(["del", "a"], 1))
    ([('b', 1)], [('a', 0)])
    >>> list(touches(["GETRANGE", "absent", 0, 9], b""))
    []
    """
    name, *arguments = command
    name = (name.decode(errors="replace") if isinstance(name, bytes) else name).upper()
    if isinstance(reply, Exception) or not arguments:
        return
    if name == "GETRANGE" and not reply:  # Its answer for a missing key is empty text.
        return
    if name in _WRITES or (name in _READS and _found(reply)):
        yield arguments[0], 1
    elif name == "MGET":
        yield from ((key, 1) for key, value in zip(arguments, reply, strict=False) if value is not None)
    elif name == "MSET":
        yield from ((key, 1) for key in arguments[::2])
    elif name in _DELETES:
        yield from ((key, 0) for key in arguments)


class RedisFollower:
    """Reports the accesses made through a ``redis.Redis`` client, and sets the server's ``maxmemory-policy``.

    The program goes on using that client as before. A thread of the follower's talks to the service every ``interval``
    seconds, and logs what fails. Only hashes of the keys are sent. Reporting begins once the server is full, and the
    tenant's ``cache_size`` is then kept at the number of keys that it holds.
    """

    def __init__(self, redis: Any, client: Client, tenant: str, *, interval: float = 0.5) -> None:
        self._redis, self._client, self._tenant, self._interval = redis, client, tenant, interval
        if inspect.iscoroutinefunction(redis.execute_command):
            raise InputError("a client of redis.asyncio cannot be followed: give a redis.Redis")
        self._server()
        self._size = 0  # The tenant's `cache_size`, once it is known.
        self._waiting: deque[tuple[int, Any, int]] = deque(maxlen=MOST_WAITING)  # The second, the key, and 1 or 0.
        self._unsent: deque[dict[str, Any]] = deque()  # Each batch keeps its id, so one sent twice counts once.
        self._execute, self._pipeline = redis.execute_command, redis.pipeline
        redis.execute_command, redis.pipeline = self._watched_command, self._watched_pipeline
        self._closed, self._flushing = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._run, name="hedgerow-redis", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop watching, and report what is left. The server keeps its policy."""
        self._redis.execute_command, self._redis.pipeline = self._execute, self._pipeline
        self._closed.set()
        self._thread.join()

    def _note(self, command: Sequence[Any], reply: Any) -> None:
        second = int(time.time())
        for key, size in touches(command, reply):
            self._waiting.append((second, key, size))

    def _watched_command(self, *command: Any, **options: Any) -> Any:
        reply = self._execute(*command, **options)
        self._note(command, reply)
        return reply

    def _watched_pipeline(self, *arguments: Any, **options: Any) -> Any:
        pipeline = self._pipeline(*arguments, **options)
        execute = pipeline.execute

        def watched(*arguments: Any, **options: Any) -> Any:
            commands = [command for command, _ in pipeline.command_stack]
            replies = execute(*arguments, **options)
            for command, reply in zip(commands, replies, strict=False):
                self._note(command, reply)
            return replies

        pipeline.execute = watched
        return pipeline

    def _server(self) -> dict[str, Any]:
        """Its ``INFO``. A server that must keep some keys is refused, as these policies would evict them."""
        info: dict[str, Any] = self._redis.info()
        if info.get("cluster_enabled"):
            raise InputError("a Redis cluster cannot be followed, as each of its nodes is a cache of its own")
        if not info["maxmemory"] or not info["maxmemory_policy"].startswith("allkeys-"):
            raise InputError(
                "Redis must be a cache, any of whose keys may be evicted: set maxmemory, and maxmemory-policy to "
                f"allkeys-lru (they are {info['maxmemory']} and {info['maxmemory_policy']})"
            )
        return info

    def _run(self) -> None:
        last, failing = False, False
        while not last:
            last = self._closed.wait(self._interval)
            try:
                self.flush()
                failing = False
            except Exception as error:  # The program's own use of Redis must go on.
                log.log(logging.DEBUG if failing else logging.WARNING, "cannot follow the policy feed: %s", error)
                failing = True

    def flush(self) -> None:
        """Report the waiting accesses now, and obey the reply. Raises what Redis or the service raises."""
        with self._flushing:
            if not (self._waiting or self._unsent):
                return
            info = self._server()
            self._fit(info)
            record = self._send()  # What a failure left.
            self._unsent.extend(self._batches())
            record = self._send() or record
            if record and record.weights.keys() - POLICIES:  # The tenant was deleted or changed.
                self._size = 0
            elif record and _is_settled(record) and record.policy != info["maxmemory_policy"]:
                self._redis.config_set("maxmemory-policy", record.policy)
                log.info("set maxmemory-policy to %s", record.policy)

    def _batches(self) -> Iterator[dict[str, Any]]:
        """Take the waiting accesses. Until the server is full, they are of no use."""
        encode = self._redis.get_encoder().encode
        waiting = [self._waiting.popleft() for _ in range(len(self._waiting))]
        for start in range(0, len(waiting) if self._size else 0, BATCH):
            for second, accesses in groupby(waiting[start : start + BATCH], lambda access: access[0]):
                _, keys, sizes = zip(*accesses, strict=True)
                pages = [xxh3_64_intdigest(encode(key)) >> 1 for key in keys]
                yield {"id": new_id(), "pages": pages, "sizes": None if all(sizes) else sizes, "access_time": second}

    def _send(self) -> PolicyRecord | None:
        record = None
        while self._unsent:
            try:
                record = self._client.access(self._tenant, **self._unsent[0])
            except InputError:  # The tenant was changed, and is fitted anew.
                self._size = 0
                self._unsent.clear()
                raise
            self._unsent.popleft()
        return record

    def _fit(self, info: dict[str, Any]) -> None:
        """Configure the tenant for a server that is full, unless another follower has."""
        keys = sum(database["keys"] for name, database in info.items() if name[:2] == "db" and name[2:].isdigit())
        if not keys or info["used_memory"] < FULL * info["maxmemory"] or _is_near(keys, self._size):
            return
        settings = self._client.configure(self._tenant, task="paging")
        candidates = {name.lower() for name in settings.get("policies") or ()}
        for_redis = bool(candidates) and candidates <= set(POLICIES)
        size = 0 if settings.get("cache_bytes") else settings.get("cache_size") or 0
        if not _is_near(keys, size) or not for_redis:
            size, policies = keys, sorted(candidates) if for_redis else POLICIES
            changes = {"cache_size": size, "policies": policies, "cache_bytes": None, "objective": None}
            self._client.configure(self._tenant, force=True, **changes)
        self._size = size


def _is_settled(record: PolicyRecord) -> bool:
    return record.switches > 0 or record.accesses > SETTLING * record.cache_size


def _is_near(keys: int, size: int) -> bool:
    return size / RESIZE <= keys <= size * RESIZE
