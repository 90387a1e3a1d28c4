"""The cases. Their counts make a run last about a second on two cores."""

from dataclasses import replace
from itertools import product

from .model import Case, Client, Fault, Job

KIB = 1024
MIB = 1024 * KIB
SIZE_NAMES = {256: "256 B", 4 * KIB: "4 KiB", MIB: "1 MiB"}

# These cases have a section of their own in the docs, which can be rewritten without running the others.
HANDLING = "handling-*"
ASYNC = "async-*"


def textbook(job: Job) -> Client:
    return Client("textbook", "rabbitmq-c, textbook loop", "plain", "consume", job)


def consumer(job: Job, name: str = "ours", label: str = "consoomer") -> Client:
    return Client(name, label, "transport", "consume", job)


def batching_consumer(job: Job) -> Client:
    return consumer(replace(job, prefetch=1000, batch=100), "ours-batch", "consoomer, prefetch 1000, batches of 100")


def pipelined(job: Job) -> Client:
    return Client("pipelined", "rabbitmq-c, pipelined", "plain", "publish", job)


def publisher(job: Job, name: str = "ours", label: str = "consoomer") -> Client:
    return Client(name, label, "transport", "publish", job)


def consuming() -> Case:
    job, slow = Job(18_000), Job(3000)
    return Case("consume", "Consume and ack", (
        textbook(job),
        Client("no-ack", "rabbitmq-c, no acks", "plain", "no-ack", job),
        Client("polling", "rabbitmq-c, basic.get", "plain", "poll", slow),
        Client("symfony", "Symfony", "symfony", "consume", slow),
        consumer(job),
        batching_consumer(job),
        Client("worker", "consoomer worker, prefetch 100", "worker", "consume", job),
        Client("worker-default", "consoomer worker, prefetch 10", "worker", "consume", Job(6000, prefetch=0)),
    ))


def publishing() -> list[Case]:
    job, one, trip = Job(18_000), Job(1000, window=1), Job(2500)
    return [
        Case("publish", "Pipelined publish with confirms", (pipelined(job), publisher(job))),
        Case("send-and-wait", "Send and wait for each confirm", (
            Client("plain", "rabbitmq-c", "plain", "publish", one),
            Client("symfony", "Symfony", "symfony", "send-and-wait", one),
            Client("ours", "consoomer, 1 thread", "transport", "send-and-wait", Job(1000)),
            Client("ours-16", "consoomer, 16 threads", "transport", "send-and-wait", Job(6400, threads=16)),
        )),
        Case("round-trip", "Round trip of one transient message", (
            Client("plain", "rabbitmq-c", "plain", "round-trip", trip),
            Client("ours", "consoomer", "transport", "round-trip", trip),
        )),
    ]


def against_stand_in() -> list[Case]:
    slow, fast = Job(100_000), Job(400_000)
    return [
        Case("stand-in-consume", "Consume and ack, stand-in broker",
             (textbook(slow), consumer(fast), batching_consumer(fast)), stand_in=True),
        Case("stand-in-publish", "Pipelined publish, stand-in broker",
             (pipelined(slow), publisher(fast)), stand_in=True),
    ]


def scaling(prefix: str, suffix: str, count: int, stand_in: bool) -> list[Case]:
    job, more = Job(count), Job(10 * count)
    apart = replace(job, queues=10, transports=10)
    return [
        Case(f"{prefix}-consume", f"Ten times as much, consuming{suffix}", (
            consumer(job, "base", "1 queue, 1 transport"),
            consumer(more, "messages", "10 × the messages"),
            consumer(replace(job, queues=10), "queues", "10 queues"),
            consumer(apart, "transports", "10 transports"),
            consumer(replace(apart, shared=True), "shared", "10 transports, persistent"),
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
        Case("async-publish", "Pipelined publish, blocking and on Asio", (
            publisher(job, "blocking", "Transport"),
            asynchronous("async", "AsyncTransport", "publish", job),
        )),
        Case("async-consume", "Consume and ack, blocking and on Asio", (
            consumer(job, "blocking", "consume()"),
            asynchronous("async", "async_consume, 1 coroutine", "consume", job),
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
    counts = {256: 5000, 4 * KIB: 2500, MIB: 40}
    cases = []
    for verb, size, kind, tls in product(("consume", "publish"), counts, ("classic", "quorum"), (False, True)):
        is_default = kind == "classic" and not tls
        if size == 256 and is_default:
            continue
        job = Job(120 if size == MIB and is_default else counts[size], size=size, quorum=kind == "quorum")
        name = f"{verb}-{SIZE_NAMES[size].replace(' ', '').lower()}-{kind}{'-tls' if tls else ''}"
        title = f"{verb.capitalize()} {SIZE_NAMES[size]}, {kind}{', TLS' if tls else ''}"
        clients = (textbook(job), consumer(job)) if verb == "consume" else (pipelined(job), publisher(job))
        cases.append(Case(name, title, clients, tls=tls, in_matrix=True))
    return cases


CASES = [
    consuming(),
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
