"""Runs in the guest: starts processes for the host and relays their streams, as JSON lines on a serial port.

Bytes travel as Latin-1 text. Few modules are imported, since each one is slow under emulation.
"""

import json
import os
import queue
import select
import signal
import subprocess
import threading

# Opened first, so that nothing below can run outside a guest.
PORT = os.open("/dev/" + os.listdir("/sys/class/virtio-ports")[0], os.O_RDWR)
port_lock = threading.Lock()


def tell(**message: object) -> None:
    data = json.dumps(message).encode() + b"\n"
    with port_lock:
        while data:
            sent = os.write(PORT, data)
            data = data[sent:]


class Job:
    def __init__(self, number: int, argv: list[str], env: dict[str, str], cwd: str) -> None:
        self.number = number
        self.input: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            argv, bufsize=0, env=env, cwd=cwd, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
        tell(job=number, pid=self.process.pid)
        for task in self.feed, self.relay:
            threading.Thread(target=task, daemon=True).start()

    def feed(self) -> None:
        assert self.process.stdin
        try:
            while data := self.input.get():
                while data:
                    sent = self.process.stdin.write(data)
                    data = data[sent:]
        except BrokenPipeError:
            pass
        self.process.stdin.close()

    def relay(self) -> None:
        """Reports the exit once the pipes are empty, though a daemon left behind may hold them open."""
        assert self.process.stdout and self.process.stderr
        ended = os.pidfd_open(self.process.pid)
        watched = {self.process.stdout.fileno(): "stdout", self.process.stderr.fileno(): "stderr", ended: ""}
        while watched:
            ready = select.select(list(watched), [], [])[0]
            if ready == [ended]:
                del watched[ended]
                os.close(ended)
                self.input.put(b"")
                tell(job=self.number, status=self.process.wait())
                ended = -1
                continue
            for fd in set(ready) - {ended}:
                if data := os.read(fd, 65536):
                    tell(job=self.number, stream=watched[fd], data=data.decode("latin-1"))
                else:
                    del watched[fd]
        self.process.stdout.close()
        self.process.stderr.close()


def send_signal(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except ProcessLookupError:
        pass


def main() -> None:
    jobs: dict[int, Job] = {}
    tell(ready=True)
    for line in open(PORT, "rb", closefd=False):
        order = json.loads(line)
        job = jobs.get(order.get("job"))
        if "argv" in order:
            try:
                jobs[order["job"]] = Job(order["job"], order["argv"], order["env"], order["cwd"])
            except OSError as error:
                tell(job=order["job"], stream="stderr", data=f"{error.filename}: {error.strerror}\n")
                tell(job=order["job"], status=127 if isinstance(error, FileNotFoundError) else 126)
        elif "end_all" in order:
            send_signal(-1, signal.SIGKILL)
            jobs.clear()
        elif job and "input" in order:
            job.input.put(order["input"].encode("latin-1"))
        elif job and job.process.returncode is None:
            send_signal(-job.process.pid if order["group"] else job.process.pid, order["signal"])


main()
