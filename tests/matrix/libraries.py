"""A connection to each kind of server that is spoken to through its own client library.

Each is a function of the address, and gives `ask` and `close`. `ask(body, upload)` returns what the server
holds under the body's size, or echoes. Each imports its library itself, since they are slow to load.
"""

import http.client
import json
import os
import socket
import threading
from typing import Callable

Session = tuple[Callable[[bytes, bool], bytes], Callable[[], object]]


def grpc(address: str, port: int) -> Session:
    import grpc as library
    channel = library.insecure_channel(f"{address}:{port}", [("grpc.use_local_subchannel_pool", 1)])
    echo = channel.unary_unary("/matrix/Echo")
    return lambda body, _: bytes(echo(body)), channel.close


def protobuf_field(number: int, content: bytes) -> bytes:
    size, length = len(content), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def etcd(address: str, port: int) -> Session:
    import grpc as library
    channel = library.insecure_channel(f"{address}:{port}", [("grpc.use_local_subchannel_pool", 1)])
    put, get = (channel.unary_unary(f"/etcdserverpb.KV/{name}") for name in ("Put", "Range"))

    def ask(body: bytes, upload: bool) -> bytes:
        key = protobuf_field(1, b"%d" % len(body))
        if upload:
            put(key + protobuf_field(2, body))
        # The value is last but for the count of keys, which is 1.
        return bytes(get(key).removesuffix(b"\x20\x01")[-len(body):])
    return ask, channel.close


def prometheus(address: str, port: int) -> Session:
    connection = http.client.HTTPConnection(address, port)

    def ask(body: bytes, _: bool) -> bytes:
        query = b"query=%22" + body.replace(b"+", b"%2B") + b"%22"
        connection.request("POST", "/api/v1/query", query,
                           {"Content-Type": "application/x-www-form-urlencoded"})
        return str(json.load(connection.getresponse())["data"]["result"][1]).encode()
    return ask, connection.close


def nats(address: str, port: int) -> Session:
    connection = socket.create_connection((address, port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    replies = connection.makefile("rb")
    subject = b"s%d-%d" % (os.getpid(), threading.get_native_id())
    assert replies.readline().startswith(b"INFO ")
    connection.sendall(b'CONNECT {"verbose": false}\r\nSUB %b 1\r\n' % subject)

    def ask(body: bytes, _: bool) -> bytes:
        connection.sendall(b"PUB %b %d\r\n%b\r\n" % (subject, len(body), body))
        while (head := replies.readline()) == b"PING\r\n":
            connection.sendall(b"PONG\r\n")
        assert head == b"MSG %b 1 %d\r\n" % (subject, len(body)), head
        return replies.read(len(body) + 2).removesuffix(b"\r\n")

    def close() -> None:
        replies.close()
        connection.close()
    return ask, close


def mariadb(address: str, port: int) -> Session:
    import pymysql
    connection = pymysql.connect(host=address, port=port, database="sbtest", autocommit=True)

    def ask(body: bytes, upload: bool) -> bytes:
        with connection.cursor() as cursor:
            if upload:
                cursor.execute(b"replace into objects values (%d, '%b')" % (len(body), body))
            cursor.execute(f"select body from objects where size = {len(body)}")
            return bytes(cursor.fetchone()[0])
    return ask, connection.close


def rabbitmq(address: str, port: int) -> Session:
    import pika

    def unix_pair() -> tuple[socket.socket, socket.socket]:
        return socket.socketpair(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    # pika wakes its loop through a TCP connection to itself, which the two ends' accounts would differ by.
    pika.compat._nonblocking_socketpair = unix_pair
    connection = pika.BlockingConnection(pika.ConnectionParameters(address, port))
    channel = connection.channel()
    queue = channel.queue_declare("", exclusive=True).method.queue
    deliveries = channel.consume(queue, auto_ack=True)

    def ask(body: bytes, _: bool) -> bytes:
        channel.basic_publish("", queue, body)
        return bytes(next(deliveries)[2])
    return ask, connection.close


SESSIONS: dict[str, Callable[[str, int], Session]] = {
    each.__name__: each for each in (grpc, etcd, prometheus, nats, mariadb, rabbitmq)}
