"""Run a command in a process group that is killed when the parent exits. See `run_child`."""

import os
import signal
import subprocess
import sys
import threading


def _kill_group_on_parent_exit() -> None:
    os.read(0, 1)  # Blocks until the parent writes a byte to stdin or closes it.
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_kill_group_on_parent_exit, daemon=True).start()
    try:
        subprocess.run(sys.argv[1:], stdin=subprocess.DEVNULL, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
