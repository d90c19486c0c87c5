"""`train --dashboard`, in a terminal of the test's own."""

import fcntl
import os
import pty
import struct
import subprocess
import sys
import termios
from contextlib import suppress

import pytest

import scorebound as sb


@pytest.mark.parametrize("key", ["s", "k"])
def test_the_dashboard_shows_the_loss_and_both_ways_to_stop_save_a_checkpoint(key):
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", 40, 140, 0, 0))
    words = ["train", "--data", "digits", "--steps", "1000000", "--dashboard", "--out", "run"]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    child = subprocess.Popen([sys.executable, "-m", "scorebound", *words], start_new_session=True, **streams)
    os.close(terminal)
    shown = b""

    def read_until(text):
        nonlocal shown
        while text not in shown:
            shown += os.read(screen, 4096)

    try:
        read_until(b"nats")
        os.write(screen, b"q")
        read_until(b"Kill")
        os.write(screen, key.encode())
        with suppress(OSError):
            read_until(b"saved a checkpoint")
        assert child.wait() == 1
    finally:
        child.kill()
    assert b"Loss" in shown and b"saved a checkpoint" in shown
    assert sb.load("run").shape == (1, 8, 8)
