"""usage: /usr/bin/python3 peer.py PORT publish EXCHANGE KEY < message
       /usr/bin/python3 peer.py PORT get QUEUE > message

One message through pika, a client that shares no code with ours. `get` waits up to 30 seconds.

A message is a Python literal: {'body': b'hi', 'properties': {'type': 'greeting', 'headers': {'n': 1}}}. It may also
use Decimal('1.5') and datetime.datetime(2030, 1, 1). `get` adds 'exchange', 'routing_key' and 'redelivered', and
leaves out the properties that are not set.
"""

import datetime
import decimal
import sys

import pika
from pika.adapters.blocking_connection import BlockingChannel


def publish(channel: BlockingChannel, exchange: str, key: str) -> None:
    message = eval(sys.stdin.read(), {"Decimal": decimal.Decimal, "datetime": datetime})
    properties = pika.BasicProperties(**message.get("properties", {}))
    channel.confirm_delivery()
    channel.basic_publish(exchange, key, message["body"], properties, mandatory=True)


def get(channel: BlockingChannel, queue: str) -> None:
    channel.basic_qos(prefetch_count=1)
    delivery, properties, body = next(channel.consume(queue, inactivity_timeout=30))
    if delivery is None:
        sys.exit(f"no message came to {queue}")
    channel.cancel()
    channel.basic_ack(delivery.delivery_tag)
    print(
        {
            "body": body,
            "exchange": delivery.exchange,
            "routing_key": delivery.routing_key,
            "redelivered": delivery.redelivered,
            "properties": {name: value for name, value in vars(properties).items() if value is not None},
        }
    )


port, verb, *arguments = sys.argv[1:]
with pika.BlockingConnection(pika.ConnectionParameters("127.0.0.1", int(port))) as connection:
    {"publish": publish, "get": get}[verb](connection.channel(), *arguments)
