"""Calling and differentiating a PyTorch function."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ._arrays import Floats, Solve, to_numpy
from ._conditions import map_leaves
from ._errors import InputError
from ._modules import PRECISION, is_lent, lent, meeting_modules
from ._network import Call, check_output

OLDEST = "2.6"
if torch.__version__ < OLDEST:
    raise ImportError(f"scorebound needs PyTorch {OLDEST} or later, and this is {torch.__version__}")

HALF = (torch.float16, torch.bfloat16)
# Up to this many rows, a call costs about as much as one of a single row.
FEW_ROWS = 256
UPCAST = "The model's weights are in half precision or less, and were evaluated in f32."
ROW_BY_ROW = (
    "Dynamic quantisation scales a whole batch together, so the model was called on one row at a time. Larger batches "
    "are rounded more coarsely."
)


class Elsewhere(BaseException):
    """The function's first module is on another device, or of another type, than its input."""


def reads_mode(kind: type) -> bool:
    """Whether the code of this class of module looks at `training`, as that of dropout does."""
    members = (it for base in kind.__mro__ if base is not torch.nn.Module for it in vars(base).values())
    names = (getattr(getattr(it, "__code__", None), "co_names", ()) for it in members)
    return issubclass(kind, torch.jit.ScriptModule) or any("training" in it for it in names)


class TorchNetwork:
    def __init__(self, function: Callable[..., Any], owner: Any, device: Any, dtype: Any, casts: bool = False) -> None:
        """`owner` is the module that `function` calls, if that is known. A function that `casts` its input itself gets
        that in at least f32."""
        self.notes: list[str] = []
        self.is_half, self.is_double = dtype in HALF, True
        self._function, self._owner = function, getattr(owner, "__self__", owner)
        self._asked_device, self._asked_dtype = device, dtype
        self._device, self._dtype = torch.device(device or torch.get_default_device()), dtype or torch.float32
        self._casts, self._is_placed, self._takes_gradients, self._is_reentrant = casts, False, False, False
        self._keeps_graphs: bool | None = None
        self._roots = [self._owner] if isinstance(self._owner, torch.nn.Module) else []
        self._modules: dict[int, Any] = {}
        self._undo = ExitStack()

    def again(self) -> "TorchNetwork":
        network = TorchNetwork(self._function, self._owner, self._asked_device, self._asked_dtype, self._casts)
        network._roots, network._takes_gradients = list(self._roots), self._takes_gradients
        network._keeps_graphs = self._keeps_graphs
        return network

    @contextmanager
    def borrowed(self, first: list[Call]) -> Iterator[None]:
        self._varied = first
        with self._undo as undo:
            undo.enter_context(torch.inference_mode(False))
            for kind in filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps", "xpu")):
                undo.enter_context(torch.autocast(kind, enabled=False))
            cards = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
            undo.enter_context(torch.random.fork_rng(cards, device_type="cuda"))
            undo.enter_context(lent(PRECISION, "state", lambda _: PRECISION.EXACT))
            for root in self._roots:
                self._adopt(root)
            while not self._discover(first):
                pass
            yield

    def _discover(self, calls: list[Call]) -> bool:
        """Adopts each module that the function uses, before it runs. False if the calls must be made again."""

        def meet(module: Any, is_new: bool) -> None:
            if id(module) not in self._modules:
                before = self._device, self._dtype
                self._roots += [] if is_new else [module]
                self._adopt(module, is_new)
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
            if "'indices'" in str(error) and "FloatTensor" in str(error):
                error.add_note(
                    "The time t is a float, and lies between timesteps. If it indexes an embedding table, blend the "
                    "rows of t.floor() and t.ceil(). Do not round it, since the solvers need a model without jumps."
                )
                raise
            self._takes_gradients = True
            return False
        return True

    def _adopt(self, root: Any, is_new: bool = False) -> None:
        """A module that `is_new` was made during a call, as a slice of a `ModuleList` is."""
        modules = list(root.modules())
        hooks = [hook for module in modules for hook in hooks_of(module)]
        # Offloaded weights lie elsewhere until their layer runs, and come in their own type.
        is_offloaded = any(tensor.is_meta for tensor in root.parameters())
        wide = self._asked_dtype if self._asked_dtype in HALF else torch.float32
        for module in modules:
            self._modules[id(module)] = module
            if "quantized.dynamic" in type(module).__module__:
                self._note(ROW_BY_ROW)
            if isinstance(module, torch.nn.RNNBase):
                # cuDNN has no backward pass for these in evaluation mode.
                self._undo.enter_context(lent(torch.backends.cudnn, "enabled", lambda _: False))
            if module.training or is_lent(module, "training"):
                # `eval()` may be overridden to do more, and `train()` would not restore a mixed state.
                self._undo.enter_context(lent(module, "training", lambda _: False))
                if reads_mode(type(module)) and not (is_new and module is root):
                    self._note("The model was in training mode, and was evaluated in evaluation mode.")
        # diffusers' layerwise casting would narrow each weight again before the backward pass.
        for hook in filter(lambda hook: hasattr(hook, "storage_dtype"), hooks):
            for name in ("storage_dtype", "compute_dtype"):
                self._undo.enter_context(lent(hook, name, lambda _: wide))
        device = next(filter(None, (getattr(hook, "execution_device", None) for hook in hooks)), None)
        for tensor in chain(root.parameters(), root.buffers()):
            if not tensor.is_floating_point():
                continue
            if tensor.is_inference():
                raise InputError("the model was made under `inference_mode`, so it has no gradient; make it outside")
            if (tensor.itemsize < wide.itemsize or is_lent(tensor, "data")) and not is_offloaded:
                self._undo.enter_context(lent(tensor, "data", lambda data: data.to(wide)))
                if wide not in HALF:
                    self._note(UPCAST)
            if not self._is_placed:
                self._is_placed = True
                self._device = torch.device(
                    self._asked_device or device or ("cpu" if tensor.is_meta else tensor.device)
                )
                self._dtype = self._asked_dtype or tensor.dtype
                self.is_half |= self._dtype in HALF

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def digest(self, update: Callable[[bytes], None]) -> None:
        for module in self._modules.values():
            for tensor in chain(module.parameters(recurse=False), module.buffers(recurse=False)):
                if not tensor.is_meta and tensor.layout == torch.strided:
                    update(to_numpy(tensor).tobytes())

    def array(self, values: NDArray[Any]) -> Any:
        dtype = torch.float32 if self._casts and self._dtype in HALF else self._dtype
        return torch.tensor(values, device=self._device, dtype=dtype if values.dtype.kind == "f" else None)

    def _output(self, x: Any, call: Call) -> Any:
        # The function may write into its argument.
        output = self._function(x.clone(), *call.rest(self.array))
        check_output(output, torch.Tensor, x)
        self.is_half |= output.dtype in HALF
        self.is_double &= output.dtype == x.dtype == torch.float64
        return output

    def evaluate(self, call: Call) -> tuple[Floats]:
        with torch.set_grad_enabled(self._takes_gradients):
            parts = call.one_by_one() if ROW_BY_ROW in self.notes else [call]
            return (floats(torch.cat([self._output(self.array(part.x), part) for part in parts])),)

    def evaluate_afresh(self, call: Call) -> Floats:
        return self.evaluate(call)[0]

    def with_gradient(self, call: Call, direction: Floats) -> tuple[Floats, Floats]:
        if ROW_BY_ROW in self.notes:
            raise RuntimeError("dynamically quantised layers have none")
        with torch.enable_grad():
            x = self.array(call.x).requires_grad_()
            output = self._output(x, call)
            try:
                return floats(output), floats(self._pull_back(output, x, self.array(direction), False))
            except RuntimeError as error:
                if self._is_reentrant or "use_reentrant" not in str(error):
                    raise
        # Reentrant checkpoints take only `backward()`, which would add to the weights' gradients.
        self._is_reentrant, self._keeps_graphs = True, False
        for weight in (weight for module in self._modules.values() for weight in module.parameters(recurse=False)):
            self._undo.enter_context(lent(weight, "requires_grad", lambda _: False))
        return self.with_gradient(call, direction)

    def with_divergence(self, call: Call) -> tuple[Floats, Floats]:
        count, dim = len(call.x), call.x[0].size
        if self._keeps_graphs is None and count * dim > FEW_ROWS:
            self._keeps_graphs = self._can_keep_graphs(self._varied[-1])
        if count * dim <= FEW_ROWS or not self._keeps_graphs:
            return self._by_copies(call, max(FEW_ROWS // count if dim <= FEW_ROWS else 1, 1))
        with torch.enable_grad():
            x = self.array(call.x).requires_grad_()
            output, trace = self._output(x, call).flatten(1), np.zeros(count)
            for axis in range(dim):
                direction = torch.zeros_like(output)
                direction[:, axis] = 1
                trace += floats(self._pull_back(output, x, direction, True).flatten(1)[:, axis])
            return floats(output), trace

    def _by_copies(self, call: Call, most: int) -> tuple[Floats, Floats]:
        """The divergence from copies of the rows, one for each axis and up to `most` in a call."""
        count, dim, trace = len(call.x), call.x[0].size, np.zeros(len(call.x))
        for first in range(0, dim, most):
            axes = np.arange(first, min(first + most, dim)).repeat(count)
            rows, direction = np.arange(len(axes)) % count, np.equal.outer(axes, np.arange(dim)).astype(np.float64)
            copies = Call(call.x[rows], call.time[rows], call.conditions, call.rows[rows])
            output, gradient = self.with_gradient(copies, direction.reshape(copies.x.shape))
            trace += gradient.reshape(direction.shape)[np.arange(len(axes)), axes].reshape(-1, count).sum(0)
        return output[:count], trace

    def _can_keep_graphs(self, call: Call) -> bool:
        """Compiled functions and some checkpointed or reversible blocks fail in a second backward pass, or change."""
        with torch.enable_grad():
            x = self.array(call.x).requires_grad_()
            output = self._output(x, call)
            try:
                first, second = (floats(self._pull_back(output, x, torch.ones_like(x), True)) for _ in range(2))
            except Exception:
                return False
        return bool(np.allclose(first, second, rtol=1e-4, atol=1e-5 * np.abs(first).mean()))

    def _pull_back(self, output: Any, x: Any, direction: Any, keeps_graph: bool) -> Any:
        """No weight's `grad` is touched. A function that is cut off from x gets zeros, which the checks then name."""
        if not output.requires_grad:
            return torch.zeros_like(x)
        if self._is_reentrant:
            output.backward(direction.to(output))
            return x.grad
        return torch.autograd.grad(output, x, direction.to(output), retain_graph=keeps_graph, materialize_grads=True)[0]


def hooks_of(module: Any) -> list[Any]:
    """Those that accelerate and diffusers have put on a module."""
    own = vars(module)
    of_accelerate = getattr(own.get("_hf_hook"), "hooks", [own["_hf_hook"]]) if "_hf_hook" in own else []
    return [*of_accelerate, *getattr(own.get("_diffusers_hook"), "hooks", {}).values()]


def floats(tensor: Any) -> Floats:
    return to_numpy(tensor).astype(np.float64)


class LogProb(torch.autograd.Function):  # type: ignore[misc]
    """The gradient is a second output, so that differentiating it fails where it would otherwise count as constant."""

    @staticmethod
    def forward(x: Any, solve: Callable[[Any], tuple[Any, ...]]) -> tuple[Any, ...]:
        return solve(x)

    @staticmethod
    def setup_context(context: Any, inputs: Any, outputs: Any) -> None:
        context.set_materialize_grads(False)
        context.save_for_backward(*outputs[1:])

    @staticmethod
    def backward(context: Any, of_values: Any, of_gradient: Any = None) -> tuple[Any, None]:
        if of_gradient is not None:
            raise InputError("`log_prob` can be differentiated only once")
        (gradient,) = context.saved_tensors
        return of_values.reshape(*of_values.shape, *[1] * (gradient.ndim - of_values.ndim)) * gradient, None

    @staticmethod
    def vmap(_: Any, axes: Any, x: Any, solve: Any) -> tuple[Any, Any]:
        outputs = LogProb.apply(x.movedim(axes[0], 0), solve)
        return outputs, (0,) * len(outputs)


def log_prob(solve: Solve, x: Any, condition: Any) -> Any:
    """`solve` on a tensor, as a function that autograd takes."""

    def check(leaf: Any) -> None:
        if torch.is_grad_enabled() and getattr(leaf, "requires_grad", False):
            raise InputError("`log_prob` has no gradient in its `condition`; `detach()` that")

    map_leaves(check, condition)
    has_gradient = x.requires_grad and torch.is_grad_enabled()
    dtype = x.dtype if x.is_floating_point() else torch.get_default_dtype()

    def on_tensor(x: Any) -> tuple[Any, ...]:
        return tuple(
            torch.as_tensor(it, dtype=dtype, device=x.device) for it in solve(to_numpy(x), condition, has_gradient)
        )

    return LogProb.apply(x, on_tensor)[0]
