"""An echo server that reads a connection's first bytes, and hands it to a multiprocessing worker."""

import multiprocessing
import socket


def echo(connection: socket.socket, first: bytes) -> None:
    with connection:
        connection.sendall(first)
        while data := connection.recv(65536):
            connection.sendall(data)


def main() -> None:
    with multiprocessing.Pool(2) as pool, socket.create_server(("", 7000)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            with listener.accept()[0] as connection:
                pool.apply(echo, (connection, connection.recv(10)))


if __name__ == "__main__":
    main()
