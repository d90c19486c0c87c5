import itertools
import os
import signal
from types import SimpleNamespace

import pytest

os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(autouse=True)
def seeded_in_an_empty_folder(tmp_path, monkeypatch):
    import torch

    torch.manual_seed(0)
    # Draws without a seed take a new one in each call. Here those are 0, 1, 2 and so on.
    seeds = itertools.count()
    monkeypatch.setattr("scorebound._run.secrets", SimpleNamespace(randbits=lambda _: next(seeds)))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def hears_ctrl_c():
    """A job that is started in the background ignores SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
