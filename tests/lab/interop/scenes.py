"""What the interoperation tests share."""

import shlex
import subprocess
from pathlib import Path

from support.paths import PYTHON, tool
from support.waiting import wait_until

EID = "USERSMC"
REDIS = ["redis-server", "--protected-mode", "no", "--save", ""]


def program(name, *arguments):
    """The command for one of the programs beside this file."""
    return [PYTHON, "-SB", Path(__file__).with_name(f"{name}.py"), *arguments]


def command(argv):
    return shlex.join(map(str, argv))


def together(*steps):
    """Runs each (machine, script) at the same time."""
    for process in [machine.start(["sh", "-ec", script]) for machine, script in steps]:
        process.wait()


def usersmc_setup(machine, eid=EID):
    """A step that readies a machine for peers elsewhere."""
    machine.afterwards(command([tool("smc_option"), "off"]))
    add_eid = command([tool("smcr"), "ueid", "add", eid]) if eid else "true"
    return machine, f"{command([tool('smc_option'), 'on'])}; {add_eid}"


def kernel_setup(machine, eid=EID):
    """A step that readies a machine's AF_SMC."""
    return machine, command(program("kernel_smc", "add", eid))


def start_echo(client, server, port, *options, kernel=None, plain=None, address=None, published=None):
    """Both ends of echo.py, under smc_run but on the machines `kernel` and `plain`. The client calls
    `published`, if that is given, and ends once its input is closed."""
    def argv(role, machine, where):
        return program("echo", role, *where, *options, *["--kernel"] * (machine is kernel))

    listening = (address or server.address, port)
    serving = server.serve(argv("serve", server, listening), port, smc=server not in (kernel, plain))
    calling = client.start(argv("connect", client, published or listening), smc=client not in (kernel, plain))
    return calling, serving


def finish(calling, serving):
    calling.close_input()
    return calling.wait(120), serving.wait(120)


def echo(*arguments, **options):
    return finish(*start_echo(*arguments, **options))


def closes(process):
    """Each connection's mode, or its reason if that is TCP."""
    return [event["why"] if event["mode"] == "TCP" else event["mode"] for event in process.events("close")]


def dissect(capture, wanted, *fields):
    """tshark's view of the frames that match."""
    argv = ["tshark", "-r", capture, "-o", "tcp.try_heuristic_first:TRUE", "--disable-protocol", "rpcordma",
            "-Y", wanted, "-T", "fields", *(part for field in fields for part in ("-e", field))]
    rows = subprocess.run(argv, check=True, capture_output=True, text=True).stdout.splitlines()
    return [row.split("\t") for row in rows]


def wait_for_traffic(machine, *devices):
    """Until each RDMA device has sent a good many more packets."""
    goals = {device: machine.packets(device) + 300 for device in devices}
    wait_until(lambda: all(machine.packets(device) > goal for device, goal in goals.items()),
               f"traffic on {devices}", 90)
