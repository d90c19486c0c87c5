"""Calling and differentiating a PyTorch function."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ._arrays import Floats, to_numpy
from ._errors import InputError
from ._modules import is_lent, lent, meeting_modules
from ._network import Call, check_output

HALF = (torch.float16, torch.bfloat16)
UPCAST = "The model's weights are in half precision, and were evaluated in f32."
ROW_BY_ROW = (
    "Dynamic quantisation scales a whole batch together, so the model was called on one row at a time. Larger batches "
    "are rounded more coarsely."
)


class Elsewhere(BaseException):
    """The function's first module is on another device, or of another type, than its input."""


class TorchNetwork:
    def __init__(self, function: Callable[..., Any], owner: Any, device: Any, dtype: Any) -> None:
        """`owner` is the module that `function` calls, if that is known."""
        self.notes: list[str] = []
        self.is_half, self.is_double = dtype in HALF, True
        self._function, self._owner = function, getattr(owner, "__self__", owner)
        self._asked_device, self._asked_dtype = device, dtype
        self._device, self._dtype = torch.device(device or torch.get_default_device()), dtype or torch.float32
        self._is_placed = self._takes_gradients = False
        self._keeps_graphs = True
        self._modules: dict[int, Any] = {}
        self._undo = ExitStack()

    @contextmanager
    def borrowed(self, first: list[Call]) -> Iterator[None]:
        with self._undo as undo:
            undo.enter_context(torch.inference_mode(False))
            for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps", "xpu")):
                undo.enter_context(torch.autocast(kind, enabled=False))
            cards = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
            undo.enter_context(torch.random.fork_rng(cards, device_type="cuda"))
            if isinstance(self._owner, torch.nn.Module):
                self._adopt(self._owner)
            while not self._discover(first):
                pass
            yield

    def _discover(self, calls: list[Call]) -> bool:
        """Adopts each module that the function uses, before it runs. False if the calls must be made again."""

        def meet(module: Any) -> None:
            if id(module) not in self._modules:
                before = self._device, self._dtype
                self._adopt(module)
                if before != (self._device, self._dtype):
                    raise Elsewhere

        try:
            with meeting_modules(meet):
                for call in calls:
                    self.evaluate(call)
        except Elsewhere:
            return False
        except RuntimeError as error:
            # The score of an energy is a gradient itself.
            if self._takes_gradients or "does not require grad" not in str(error):
                if UPCAST in self.notes:
                    error.add_note(f"{UPCAST} If the function casts its input to that type, give it as `dtype`.")
                raise
            self._takes_gradients = True
            return False
        return True

    def _adopt(self, root: Any) -> None:
        for module in root.modules():
            self._modules[id(module)] = module
            if "quantized.dynamic" in type(module).__module__:
                self._note(ROW_BY_ROW)
            if module.training or is_lent(module, "training"):
                # `eval()` may be overridden to do more, and `train()` would not restore a mixed state.
                self._undo.enter_context(lent(module, "training", lambda _: False))
                self._note("The model was in training mode, and was evaluated in evaluation mode.")
        for tensor in chain(root.parameters(), root.buffers()):
            if tensor.is_inference() and tensor.is_floating_point():
                raise InputError("the model was made under `inference_mode`, so it has no gradient; make it outside")
            if (tensor.dtype in HALF or is_lent(tensor, "data")) and self._asked_dtype not in HALF:
                self._undo.enter_context(lent(tensor, "data", torch.Tensor.float))
                self._note(UPCAST)
            if tensor.is_floating_point() and not self._is_placed:
                self._is_placed = True
                self._device = torch.device(self._asked_device or tensor.device)
                self._dtype = self._asked_dtype or tensor.dtype

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def digest(self, update: Callable[[bytes], None]) -> None:
        for module in self._modules.values():
            for tensor in chain(module.parameters(recurse=False), module.buffers(recurse=False)):
                if not tensor.is_meta and tensor.layout == torch.strided:
                    update(to_numpy(tensor).tobytes())

    def _tensor(self, array: NDArray[Any]) -> Any:
        return torch.tensor(array, device=self._device, dtype=self._dtype if array.dtype.kind == "f" else None)

    def _output(self, x: Any, call: Call) -> Any:
        # The function may write into its argument.
        output = self._function(x.clone(), *call.rest(self._tensor))
        check_output(output, torch.Tensor, x)
        self.is_half |= output.dtype in HALF
        self.is_double &= output.dtype == x.dtype == torch.float64
        return output

    def evaluate(self, call: Call) -> tuple[Floats]:
        with torch.set_grad_enabled(self._takes_gradients):
            parts = call.one_by_one() if ROW_BY_ROW in self.notes else [call]
            return (floats(torch.cat([self._output(self._tensor(part.x), part) for part in parts])),)

    def with_gradient(self, call: Call, direction: Floats) -> tuple[Floats, Floats]:
        if ROW_BY_ROW in self.notes:
            raise RuntimeError("dynamically quantised layers have none")
        with torch.enable_grad():
            x = self._tensor(call.x).requires_grad_()
            output = self._output(x, call)
            return floats(output), floats(pull_back(output, x, self._tensor(direction), False))

    def with_divergence(self, call: Call) -> tuple[Floats, Floats]:
        with torch.enable_grad():
            x = self._tensor(call.x).requires_grad_()
            output, trace, axis = self._output(x, call).flatten(1), np.zeros(len(x)), 0
            while axis < output.shape[1]:
                direction = torch.zeros_like(output)
                direction[:, axis] = 1
                fresh = output if self._keeps_graphs else self._output(x, call).flatten(1)
                try:
                    trace += floats(pull_back(fresh, x, direction, self._keeps_graphs).flatten(1)[:, axis])
                    axis += 1
                except RuntimeError:
                    # A compiled function's graph serves one backward pass.
                    if not self._keeps_graphs:
                        raise
                    self._keeps_graphs = False
            return floats(output), trace


def pull_back(output: Any, x: Any, direction: Any, keeps_graph: bool) -> Any:
    """No parameter's `grad` is touched. A function that is cut off from x gets zeros, which the checks then name."""
    if not output.requires_grad:
        return torch.zeros_like(x)
    return torch.autograd.grad(output, x, direction.to(output), retain_graph=keeps_graph, materialize_grads=True)[0]


def floats(tensor: Any) -> Floats:
    return to_numpy(tensor).astype(np.float64)
