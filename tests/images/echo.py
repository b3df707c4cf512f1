"""usage: echo.py PORT. Serves one connection after another."""

import socket
import sys

with socket.create_server(("", int(sys.argv[1]))) as listener:
    while True:
        with listener.accept()[0] as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := client.recv(65536):
                client.sendall(data)
