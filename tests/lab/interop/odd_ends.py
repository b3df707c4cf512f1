"""odd_ends.py SCENE ADDRESS PORT: programs that use their sockets in uncommon ways."""

import os
import select
import signal
import socket
import subprocess
import sys
import time

from kernel_smc import kernel_socket

TCP_FASTOPEN_CONNECT = 30
PLAIN = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}


def fast_open(where):
    """The first connection fetches the cookie."""
    for by_option in (False, False, True):
        with socket.socket() as end:
            if by_option:
                end.setsockopt(socket.IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 1)
                end.connect(where)
                end.send(b"early")
            else:
                end.sendto(b"early", socket.MSG_FASTOPEN, where)
            assert end.recv(100) == b"early"


def bequeath(where):
    listener = socket.create_server(where)
    select.select([listener], [], [])
    listener.set_inheritable(True)
    os.execve(sys.executable, [sys.executable, "-S", __file__, "inherit", "", str(listener.fileno())], PLAIN)


def inherit(where):
    listener = socket.socket(fileno=where[1])
    for _ in range(2):
        with listener.accept()[0] as end:
            stream = end.makefile("rb").read()
            print(stream)
            end.sendall(stream)


def kernel_calls(where):
    for word in b"first", b"second", b"third":
        with kernel_socket() as end:
            try:
                end.connect(where)
                end.sendall(word)
                end.shutdown(socket.SHUT_WR)
                print(end.recv(100).decode())
            except OSError as error:
                print(type(error).__name__)


def chat(where):
    """With an echo server, until its input ends."""
    with socket.create_connection(where) as end:
        while not select.select([sys.stdin], [], [], 0.005)[0]:
            end.sendall(b"chatter")
            assert end.recv(7, socket.MSG_WAITALL) == b"chatter"


def answer_in_child(where):
    """More than the client's socket holds, and then the end."""
    with socket.create_server(where) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 200_000)
        while True:
            with listener.accept()[0] as end:
                if os.fork() == 0:
                    end.sendall(bytes(200_000))
                    return


def listen_late(where):
    """Stops itself as it connects, for a moment and then for longer than a server waits for its card."""
    for pause in 0.5, 4:
        waker = subprocess.Popen(["sh", "-c", f"""
            until grep -q stopped /proc/$PPID/status; do sleep 0.1; done; sleep {pause}; kill -CONT $PPID"""])
        with socket.socket() as end:
            end.setblocking(False)
            end.connect_ex(where)
            os.kill(os.getpid(), signal.SIGSTOP)
            end.setblocking(True)
            print(len(end.makefile("rb").read()))
        waker.wait()


def send_and_go(where):
    """More than TCP's first flight, once the server is sure to accept before any of it arrives."""
    with socket.create_connection(where) as end:
        time.sleep(0.4)
        end.sendall(bytes(16_000))


def count(where):
    with socket.create_server(where) as listener, listener.accept()[0] as end:
        print(len(end.makefile("rb").read()))


def hand_to_cat(where):
    """As inetd does, but only once the greeting has gone."""
    with socket.create_server(where) as listener, listener.accept()[0] as end:
        time.sleep(0.5)
        subprocess.run(["cat"], stdin=end, stdout=end, env=PLAIN, check=True)


def call_and_stop(where):
    with socket.socket() as end:
        end.setblocking(False)
        end.connect_ex(where)
        os.kill(os.getpid(), signal.SIGSTOP)
        end.setblocking(True)
        end.sendall(b"late")
        end.shutdown(socket.SHUT_WR)
        print(end.makefile("rb").read())


def lend_then_hand_on(where):
    """Forks between the server's greeting and its last message, on a path that takes 0.8 s."""
    with socket.create_connection(where) as end:
        time.sleep(1.2)
        if os.fork() == 0:
            end.sendall(b"child")
            os._exit(end.recv(5, socket.MSG_WAITALL) != b"child")
        assert os.wait()[1] == 0
        subprocess.run(["printf", "heir"], stdout=end, env=PLAIN, check=True)
        print(end.recv(4, socket.MSG_WAITALL))


def replay(where):
    """Answers a call port's hello with the hexadecimal digits on its input."""
    with socket.create_connection(where) as end:
        hello = end.recv(100)
        end.sendall(bytes.fromhex(sys.stdin.read()))
        print(f"{hello[4]:x} then", end.recv(100))


def overhear(where):
    with socket.create_server(where) as listener, listener.accept()[0] as end:
        print(end.recv(100))


globals()[sys.argv[1]]((sys.argv[2], int(sys.argv[3])))
