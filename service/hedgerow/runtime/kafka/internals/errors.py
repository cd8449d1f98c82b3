"""Kafka's error codes, sorted into those that may pass and those that only an operator can mend."""

from aiokafka import errors

from hedgerow.errors import HedgerowError

RETRIABLE = (errors.KafkaError, TimeoutError)
"""What may pass by itself: a broker that restarts, a leader that moves, a transaction that is fenced."""

# aiokafka's own list has gaps from 73 on and ends at 79. These can answer the requests that a worker sends.
_LATER_CODES = {
    74: "FENCED_LEADER_EPOCH",
    75: "UNKNOWN_LEADER_EPOCH",
    76: "UNSUPPORTED_COMPRESSION_TYPE",
    78: "OFFSET_NOT_AVAILABLE",
    87: "INVALID_RECORD",
    88: "UNSTABLE_OFFSET_COMMIT",
    89: "THROTTLING_QUOTA_EXCEEDED",
    90: "PRODUCER_FENCED",
    97: "PRINCIPAL_DESERIALIZATION_FAILURE",
    100: "UNKNOWN_TOPIC_ID",
    103: "INCONSISTENT_TOPIC_ID",
    105: "TRANSACTIONAL_ID_NOT_FOUND",
    120: "TRANSACTION_ABORTABLE",
    129: "REBOOTSTRAP_REQUIRED",
}
_LASTING = {
    "CLUSTER_AUTHORIZATION_FAILED",
    "GROUP_AUTHORIZATION_FAILED",
    "INVALID_CONFIG",
    "INVALID_PARTITIONS",
    "INVALID_RECORD",
    "INVALID_REPLICATION_FACTOR",
    "INVALID_TOPIC",
    "POLICY_VIOLATION",
    "PRINCIPAL_DESERIALIZATION_FAILURE",
    "RECORD_LIST_TOO_LARGE",
    "TOPIC_AUTHORIZATION_FAILED",
    "TRANSACTIONAL_ID_AUTHORIZATION_FAILED",
    "UNSUPPORTED_COMPRESSION_TYPE",
    "UNSUPPORTED_FOR_MESSAGE_FORMAT",
    "UNSUPPORTED_VERSION",
}


class BrokerError(errors.KafkaError):
    """An error code that may pass. `name` is Kafka's."""

    def __init__(self, name: str, what: str) -> None:
        super().__init__(f"{name} in answer to {what}")
        self.name = name


class RefusedError(HedgerowError):
    """An error code that no retry can get past."""

    def __init__(self, name: str, what: str, acl: str = "") -> None:
        if name.endswith("AUTHORIZATION_FAILED"):
            advice = f"This login needs {acl or 'another ACL'}. docs/security.md lists all the ACLs."
        else:
            advice = "See docs/kafka.md for what a worker needs."
        super().__init__(f"Kafka refused {what}: {name}. {advice}")
        self.name = name


class LoginError(errors.KafkaError):
    """A credential or a certificate was refused. That ends a start. Later it is retried, as it may be put right."""


class TokenUnavailableError(errors.KafkaError):
    """The token server is away."""


class StartOver(errors.KafkaError):
    """The cluster has changed under a shard, which must open again from its last commit."""


def name_of(code: int) -> str:
    """
    >>> name_of(6), name_of(90), name_of(999)
    ('NOT_LEADER_FOR_PARTITION', 'PRODUCER_FENCED', 'error code 999')
    """
    known = errors.for_code(code)
    return known.message if known.errno == code else _LATER_CODES.get(code, f"error code {code}")


def check(code: int, what: str, **acls: str) -> None:
    """Raise the error that a response holds, if any. `acls` gives what the request needs, by kind of resource.

    >>> check(29, "a fetch", topic="Read on the topic orders")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    hedgerow...RefusedError: Kafka refused a fetch: TOPIC_AUTHORIZATION_FAILED. This login needs Read on the topic ...
    """
    if code:
        name = name_of(code)
        if name in _LASTING:
            raise RefusedError(name, what, acls.get(name.removesuffix("_AUTHORIZATION_FAILED").lower(), ""))
        raise BrokerError(name, what)


def describe(error: BaseException) -> str:
    """An error for the log, without aiokafka's habit of putting the class's name first."""
    return str(error.args[0]) if error.args else type(error).__name__
