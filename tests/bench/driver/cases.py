"""The cases. Their counts make a run last about a second on two cores."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product

from .model import Case, Client, Fault, Job

KIB = 1024
MIB = 1024 * KIB
SIZE_NAMES = {256: "256 B", 4 * KIB: "4 KiB", MIB: "1 MiB"}

# What docs/performance.md shows, and so what runs unless other cases are named.
DOCUMENTED = ("publish", "consume", "latency", "send-and-wait*", "publish-1mib-classic", "publish-1mib-quorum",
              "outbox-rate/publish", "outbox-rate/relay")


def consumer(job: Job, name: str = "ours", label: str = "consoomer") -> Client:
    return Client(name, label, "transport", "consume", job)


def batching_consumer(job: Job) -> Client:
    return consumer(replace(job, prefetch=1000, batch=100), "ours-batch", "consoomer, prefetch 1000, batches of 100")


def publisher(job: Job, name: str = "ours", label: str = "consoomer") -> Client:
    return Client(name, label, "transport", "publish", job)


def ours_and_released(role: str, job: Job) -> tuple[Client, Client]:
    return (Client("ours", "consoomer", "transport", role, job),
            Client("released", "consoomer, last release", "released", role, job))


def plain(role: str, job: Job) -> Client:
    return Client("plain", "rabbitmq-c, same work", "plain", role, job)


def bare(role: str, job: Job) -> Client:
    label = "rabbitmq-c, no acks" if role == "consume" else "rabbitmq-c, bare"
    return Client("bare", label, "plain", role, replace(job, bare=True))


def ten_queues(job: Job) -> tuple[Client, Client]:
    """Both have the same queues and the same prefetch on each, so the broker's work is the same."""
    apart = replace(job, queues=10, transports=10)
    return (consumer(replace(job, queues=10, prefetch=10 * job.prefetch), "queues", "consoomer, 10 queues"),
            replace(consumer(apart, "transports", "consoomer, 10 transports"), against="queues"))


def consuming() -> list[Case]:
    job, slow = Job(18_000), Job(3000)
    return [
        Case("consume", "Consume and ack", (
            *ours_and_released("consume", job),
            plain("consume", job),
            bare("consume", job),
            Client("symfony", "Symfony", "symfony", "consume", slow),
            replace(batching_consumer(job), against="bare"),
            Client("worker", "consoomer worker, prefetch 100", "worker", "consume", job),
            Client("worker-bare", "consoomer worker, no JSON", "worker", "consume",
                   replace(job, bare=True, plain_format=True)),
            Client("async", "consoomer, async_consume", "async", "consume", job),
            *ten_queues(job),
        ), open_to_peers=True),
        Case("consume-other-ways", "Other ways to consume", (
            consumer(job),
            Client("tuned", "rabbitmq-c, one ack for 50 messages", "plain", "consume", replace(job, batch=50)),
            Client("polling", "rabbitmq-c, basic.get", "plain", "poll", slow),
            Client("worker-default", "consoomer worker, prefetch 10", "worker", "consume", Job(6000, prefetch=0)),
        )),
    ]


def publishing() -> list[Case]:
    job, one, sixteen, probes, trip = Job(18_000), Job(1000), Job(6400, threads=16), Job(6000), Job(2500)
    return [
        Case("publish", "Pipelined publish with confirms", (
            *ours_and_released("publish", job),
            plain("publish", job),
            bare("publish", job),
            Client("async", "consoomer, async_send", "async", "publish", job),
        ), open_to_peers=True),
        Case("send-and-wait", "Send and wait for each confirm", (
            *ours_and_released("send-and-wait", one),
            plain("publish", replace(one, window=1)),
            bare("publish", replace(one, window=1)),
            Client("symfony", "Symfony", "symfony", "send-and-wait", one),
        )),
        Case("send-and-wait-16", "Send and wait, 16 threads", (
            *ours_and_released("send-and-wait", sixteen),
            plain("publish", replace(sixteen, window=1)),
            bare("publish", replace(sixteen, window=1)),
        )),
        Case("latency", "From send to handler, at half load",
             (*ours_and_released("latency", probes), plain("latency", probes)), open_to_peers=True),
        Case("round-trip", "Round trip of one transient message",
             (*ours_and_released("round-trip", trip), plain("round-trip", trip))),
    ]


def against_stand_in() -> list[Case]:
    slow, fast = Job(100_000), Job(400_000)
    return [
        Case("stand-in-consume", "Consume and ack, stand-in broker",
             (*ours_and_released("consume", fast), plain("consume", slow), batching_consumer(fast)), stand_in=True),
        Case("stand-in-publish", "Pipelined publish, stand-in broker",
             (*ours_and_released("publish", fast), plain("publish", slow)), stand_in=True),
    ]


def scaling(prefix: str, suffix: str, count: int, stand_in: bool) -> list[Case]:
    job, more = Job(count), Job(10 * count)
    queues, transports = ten_queues(more)
    shared = replace(transports, name="shared", label="consoomer, 10 transports, persistent",
                     job=replace(transports.job, shared=True))
    return [
        Case(f"{prefix}-consume", f"Ten times as much, consuming{suffix}", (
            consumer(job, "base", "1 queue, 1 transport"),
            consumer(more, "messages", "10 × the messages"),
            replace(queues, against="messages"),
            transports,
            shared,
        ), stand_in=stand_in),
        Case(f"{prefix}-publish", f"Ten times as much, publishing{suffix}", (
            publisher(job, "base", "1 transport"),
            publisher(more, "messages", "10 × the messages"),
        ), stand_in=stand_in),
    ]


def working() -> list[Case]:
    nine = Job(9, queues=7, prefetch=0)
    return [
        Case("worker-idle", "Worker at rest on seven AMQP and two PostgreSQL transports",
             (Client("ours", "consoomer worker", "worker", "idle", replace(nine, pause_ms=2000)),)),
        Case("worker-pick-up", "From dispatch to handler, on the same nine transports",
             (Client("ours", "consoomer worker", "worker", "pick-up", replace(nine, count=210, pause_ms=2)),)),
        Case("worker-threads", "Worker with 16 threads and a 10 ms handler",
             (Client("ours", "consoomer worker", "worker", "consume", Job(2400, threads=16, prefetch=0, pause_ms=10)),)),
    ]


def handling() -> list[Case]:
    def worker(name: str, label: str, job: Job) -> Client:
        return Client(name, label, "worker", "consume", job)

    slow, quick = Job(200, prefetch=0, pause_ms=5, plain_format=True), Job(30_000, plain_format=True)
    parallel = replace(quick, threads=8)
    return [
        Case("handling-batches", "A handler that costs 5 ms a call", (
            worker("single", "One message a call", slow),
            worker("batches", "Batches of 100", replace(slow, count=20_000, batch=100)),
        )),
        Case("handling-order", "Order by key, with 8 threads and an empty handler", (
            worker("unordered", "Unordered", parallel),
            worker("ordered", "order_by over 1,000 keys", replace(parallel, order_keys=1000)),
        )),
        Case("handling-format", "The same messages in two formats, with an empty handler", (
            worker("symfony", "Symfony's format", replace(quick, plain_format=False)),
            worker("plain", "The plain format", quick),
        )),
    ]


def relaying() -> list[Case]:
    job, probes = Job(18_000), Job(300, pause_ms=5)
    return [
        Case("outbox-rate", "The relay, from PostgreSQL to the broker", (
            publisher(job, "publish", "Pipelined publish"),
            Client("relay", "Relay", "outbox", "relay", job),
            Client("million", "Relay, a million more rows waiting", "outbox", "relay", replace(job, backlog=10**6)),
        )),
        Case("outbox-latency", "From an outbox row's commit to a consumer", (
            Client("new", "A new table", "outbox", "commit-to-consumer", probes),
            Client("million", "A million rows just deleted", "outbox", "commit-to-consumer",
                   replace(probes, backlog=10**6)),
        )),
    ]


def event_loops() -> list[Case]:
    def asynchronous(name: str, label: str, role: str, job: Job) -> Client:
        return Client(name, label, "async", role, job)

    def ticking(name: str, label: str, job: Job, fault: Fault = "none") -> Client:
        return Client(name, label, "async", "tick", job, fault)

    job = Job(18_000)
    batches = replace(job, prefetch=1000, batch=100)
    traffic = Job(1, batch=2, threads=100, window=100, pause_ms=2000)
    return [
        Case("async-consume", "Consume and ack, blocking and with 100 coroutines", (
            consumer(job, "blocking", "consume()"),
            asynchronous("async-100", "async_consume, 100 coroutines", "consume", replace(job, threads=100)),
        )),
        Case("async-batches", "Batches of 100, blocking and on Asio", (
            consumer(batches, "blocking", "get()"),
            asynchronous("async", "async_get", "consume", batches),
        )),
        Case("async-timer", "The gaps of a 1 ms timer, on a loop that sends and consumes", (
            ticking("alone", "The timer alone", replace(traffic, batch=0)),
            ticking("healthy", "No fault", traffic),
            ticking("full-window", "A full window", replace(traffic, batch=10, window=5)),
            ticking("silent-port", "A silent port", traffic, "silent-port"),
            ticking("stuck-lookup", "A stuck name lookup", traffic, "stuck-lookup"),
            ticking("alarm", "A memory alarm", traffic, "alarm"),
            ticking("restart", "A broker restart", traffic, "restart"),
        )),
    ]


def matrix() -> list[Case]:
    counts = {256: 15_000, 4 * KIB: 10_000, MIB: 200}
    cases = []
    for role, size, kind, tls in product(("consume", "publish"), counts, ("classic", "quorum"), (False, True)):
        if size == 256 and kind == "classic" and not tls:
            continue
        # Our window also ends at 64 MiB, so rabbitmq-c gets the same.
        job = Job(counts[size], size=size, window=min(1000, 64 * MIB // size), quorum=kind == "quorum")
        name = f"{role}-{SIZE_NAMES[size].replace(' ', '').lower()}-{kind}{'-tls' if tls else ''}"
        title = f"{role.capitalize()} {SIZE_NAMES[size]}, {kind}{', TLS' if tls else ''}"
        cases.append(Case(name, title, (*ours_and_released(role, job), plain(role, job)), tls=tls))
    return cases


def with_peers(case: Case, peers: Iterable[str]) -> Case:
    """A peer gets the role and the job of our own client."""
    if not case.open_to_peers:
        return case
    added = (replace(case.clients[0], name=peer, label=peer, program="peer") for peer in peers)
    return replace(case, clients=(*case.clients, *added))


CASES = [
    *consuming(),
    *publishing(),
    *against_stand_in(),
    *scaling("scale", "", 5000, stand_in=False),
    *scaling("stand-in-scale", ", stand-in broker", 80_000, stand_in=True),
    *working(),
    *handling(),
    *relaying(),
    *event_loops(),
    *matrix(),
]
