"""Finding the PyTorch modules behind a function, and borrowing them for a job."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType
from typing import Any

import torch

# For each attribute that is changed, how many jobs rely on that, and its own value.
LOANS: dict[tuple[int, str], tuple[int, Any]] = {}
LOCK = threading.Lock()


def is_lent(owner: Any, name: str) -> bool:
    return (id(owner), name) in LOANS


@contextmanager
def lent(owner: Any, name: str, change: Callable[[Any], Any]) -> Iterator[None]:
    """Changes an attribute until the last job that needs it has ended, on whatever thread."""
    key = id(owner), name
    with LOCK:
        jobs, own = LOANS.get(key, (0, getattr(owner, name)))
        if not jobs:
            setattr(owner, name, change(own))
        LOANS[key] = jobs + 1, own
    try:
        yield
    finally:
        with LOCK:
            LOANS[key] = LOANS[key][0] - 1, own
            if not LOANS[key][0]:
                setattr(owner, name, LOANS.pop(key)[1])


class Precision:
    """PyTorch's switches for TF32 and bf16 products as one attribute, which can be lent."""

    EXACT = ("highest", False, ["ieee"] * 6)

    @staticmethod
    def _operators() -> list[Any]:
        """From PyTorch 2.9 on, each has its own switch beside the two old ones."""
        cudnn, mkldnn = torch.backends.cudnn, torch.backends.mkldnn
        if not hasattr(cudnn, "conv"):
            return []
        return [torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn]

    @property
    def state(self) -> tuple[str, bool, list[str]]:
        # The old switches refuse to be read once the new ones disagree with them. They then have their defaults.
        products, convolutions = "highest", True
        with suppress(RuntimeError):
            products = torch.get_float32_matmul_precision()
        with suppress(RuntimeError):
            convolutions = torch.backends.cudnn.allow_tf32
        return products, convolutions, [it.fp32_precision for it in self._operators()]

    @state.setter
    def state(self, state: tuple[str, bool, list[str]]) -> None:
        torch.set_float32_matmul_precision(state[0])
        torch.backends.cudnn.allow_tf32 = state[1]
        for operator, precision in zip(self._operators(), state[2], strict=False):
            operator.fp32_precision = precision


PRECISION = Precision()


@contextmanager
def meeting_modules(meet: Callable[[Any, bool], None]) -> Iterator[None]:
    """Passes `meet` each module on which this thread calls any method, and whether that was made just now. PyTorch's
    own hooks see only `__call__`."""
    made: list[Any] = []

    def profile(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and frame.f_code.co_argcount:
            first = frame.f_locals.get(frame.f_code.co_varnames[0])
            if issubclass(type(first), torch.nn.Module) and "_modules" not in vars(first):
                made.append(first)
            elif issubclass(type(first), torch.nn.Module):
                meet(first, any(first is new for new in made))

    with ExitStack() as stack:
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        other: Any = sys.getprofile()
        sys.setprofile(profile)
        try:
            yield
        finally:
            sys.setprofile(other if callable(other) else None)
            # cProfile is no callable, and puts itself back.
            if other is not None and not callable(other):
                other.enable()
