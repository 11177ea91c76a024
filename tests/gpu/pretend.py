"""A pretend GPU: tensors that say `cuda:0`, keep CUDA's rules, and compute on the CPU.

    with pretend_gpu() as card:
        *_, last = train(run, WorkerConfig(None, cache, "cuda", compile="off"))
    card.operators, card.waits

It needs a CUDA build of torch, and no driver. CUDA's own autocast lists apply, since the tensors carry its dispatch
key. It changes torch's device guard for good, so give it a process of its own.
"""

import ctypes
import sys
import threading
import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from pathlib import Path
from unittest import mock

import torch
import torch.utils._foreach_utils
from torch.optim.optimizer import _foreach_supported_types
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes, return_and_correct_aliasing

aten = torch.ops.aten
CUDA = torch.device("cuda", 0)
WAITING = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "unique_dim", "bincount", "equal"}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
NO_KERNEL = {
    "empty",
    "empty_like",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
    "_unsafe_view",
    "lift_fresh",
}
SMALL_UPLOAD = 2**16  # bytes that CUDA takes from memory that is not pinned, without waiting
PLACEHOLDER = 77  # what a download holds until it has arrived


def tree_map(change, tree):  # torch's own is several times slower
    if isinstance(tree, list | tuple):
        return (list if isinstance(tree, list) else tuple)([tree_map(change, each) for each in tree])
    return {key: tree_map(change, each) for key, each in tree.items()} if isinstance(tree, dict) else change(tree)


def tensors_in(tree):
    leaves = []
    tree_map(leaves.append, tree)
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def caller():
    """The innermost line of sdgbench."""
    frame = sys._getframe(2)
    while frame:
        if (module := frame.f_globals.get("__name__", "")).startswith("sdgbench."):
            return f"{module.removeprefix('sdgbench.').replace('.', '/')}.py:{frame.f_lineno}"
        frame = frame.f_back
    return "outside sdgbench"


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, inner):
        self = torch.Tensor._make_wrapper_subclass(
            cls, inner.shape, inner.stride(), inner.storage_offset(), dtype=inner.dtype, device=CUDA
        )
        self.inner = inner
        return self

    def __repr__(self):
        return f"OnCard({tuple(self.shape)}, {self.dtype})"

    @property
    def data(self):
        return torch.Tensor.data.__get__(self)

    @data.setter
    def data(self, other):
        torch.Tensor.data.__set__(self, other)
        self.inner = other.inner

    def numpy(self, **_):
        raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")

    __array__ = numpy

    def tolist(self):
        return self.cpu().tolist()

    def record_stream(self, stream):
        pass

    def __reduce_ex__(self, protocol):  # as if loaded with map_location="cpu"
        return self.detach().cpu().__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        copy.__dict__.update({key: value for key, value in vars(self).items() if key != "inner"})
        return memo.setdefault(id(self), copy)

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return Card.current.__torch_dispatch__(func, types, args, kwargs)


class Event:
    """It is reached once somebody waits for it, or once the card has caught up."""

    def __init__(self, **_):
        self._card, self._place = Card.current, 0

    def record(self):
        self._place = len(self._card.downloads)

    def query(self):
        return self._card.arrived >= self._place

    def synchronize(self):
        if not self.query() and threading.current_thread() is threading.main_thread():
            self._card.waits[f"{caller()} event"] += 1
        self._card.catch_up(self._place)


class Card(TorchDispatchMode):
    """Counts what the card is asked to do. With `sizes_only` it computes no values, so that any size is quick."""

    current = None

    def __init__(self, sizes_only):
        super().__init__()
        self.operators, self.waits = Counter(), Counter()  # by name; by line and cause
        self.convolutions = set()  # cuDNN tunes each shape and type anew
        self.downloads, self.arrived = [], 0
        self._backing = "meta" if sizes_only else "cpu"
        self._pinned, self._shapes, self._arriving = set(), {}, threading.Lock()

    def catch_up(self, place=None):
        """Finishes the downloads that nobody waited for."""
        with self._arriving, _disable_current_modes():
            while self.arrived < (len(self.downloads) if place is None else place):
                target, values = self.downloads[self.arrived]
                target.copy_(values)
                self.downloads[self.arrived] = None
                self.arrived += 1

    def pin(self, tensor):
        if isinstance(tensor, OnCard):
            raise RuntimeError("cannot pin a CUDA tensor: only dense CPU tensors can be pinned")
        if not self.is_pinned(tensor):
            tensor = tensor.clone()
            storage = tensor.untyped_storage()
            self._pinned.add(storage._cdata)
            weakref.finalize(storage, self._pinned.discard, storage._cdata)
        return tensor

    def is_pinned(self, tensor):
        return tensor.untyped_storage()._cdata in self._pinned

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors, target = tensors_in((args, kwargs)), kwargs.get("device")
        to_card = target is not None and torch.device(target).type == "cuda"
        if not to_card and not any(isinstance(each, OnCard) for each in tensors):
            return func(*args, **kwargs)
        name, stays = func.overloadpacket.__name__, to_card or target is None
        _enforce_rules(func, name, args, kwargs, tensors)
        if cause := self._wait(func, name, args, kwargs, stays):
            self.waits[f"{caller()} {cause}"] += 1
            self.catch_up()
        if name == "convolution":
            self.convolutions.add((args[0].shape, args[1].shape, args[0].dtype))
        if not func.is_view and name not in NO_KERNEL and torch.Tag.inplace_view not in func.tags:
            self.operators[name] += 1
        if to_card:
            kwargs["device"] = torch.device(self._backing)
        kwargs.pop("pin_memory", None)
        inner, inner_kwargs = tree_map(lambda t: t.inner if isinstance(t, OnCard) else t, (args, kwargs))
        out = self._compute(func, name, inner, inner_kwargs, stays)
        if torch.Tag.inplace_view in func.tags:
            return return_and_correct_aliasing(func, args, kwargs, args[0])
        returns = func._schema.returns
        if returns and returns[0].alias_info and returns[0].alias_info.is_write:
            return kwargs.get("out", args[0])
        if name == "_to_copy" and not stays and not cause:
            self.downloads.append((unfinished := torch.full_like(out, PLACEHOLDER), out))
            return unfinished
        return tree_map(lambda t: OnCard(t) if isinstance(t, torch.Tensor) else t, out) if stays else out

    def _wait(self, func, name, args, kwargs, stays):
        """Why this call returns only when the card has done all that came before, if it does."""
        if name in ("_to_copy", "copy_"):
            source = args[name == "copy_"]
            arrives = isinstance(args[0], OnCard) if name == "copy_" else stays
            blocks = not (kwargs.get("non_blocking") or (len(args) > 2 and args[2]))
            if isinstance(source, OnCard):
                return "download" if not arrives and (blocks or name == "copy_") else None
            if blocks:
                return "blocking upload"
            return "large upload, not pinned" if source.nbytes > SMALL_UPLOAD and not self.is_pinned(source) else None
        if name in INDEXING:
            indices = [each for each in args[1] if each is not None]
            if any(not isinstance(each, OnCard) or each.dtype == torch.bool for each in indices):
                return "index by a list, a CPU tensor or a mask"
        unsized = func is aten.repeat_interleave.Tensor and kwargs.get("output_size") is None
        return name if name in WAITING or unsized else None

    def _compute(self, func, name, args, kwargs, stays):
        if name == "cudnn_batch_norm":
            out = self._compute(aten.native_batch_norm.default, "", args, kwargs, stays)
            return *out, torch.empty(0, dtype=torch.uint8, device=self._backing)
        if name == "cudnn_batch_norm_backward":
            x, slope, weight, mean, var, saved_mean, saved_var, eps, _ = args
            args = slope, x, weight, mean, var, saved_mean, saved_var, True, eps, [True] * 3
            return self._compute(aten.native_batch_norm_backward.default, "", args, {}, stays)
        if self._backing == "meta" and not func.is_view and torch.Tag.inplace_view not in func.tags:
            return self._sizes(func, name, args, kwargs, stays)
        if name in ("convolution", "convolution_backward") and args[0].dtype == torch.bfloat16:
            # Most CPUs are very slow at bf16. A card adds up in float32 too.
            wide = tree_map(lambda t: t.float() if isinstance(t, torch.Tensor) else t, args)
            return tree_map(lambda t: t if t is None else t.bfloat16(), func(*wide, **kwargs))
        return func(*args, **kwargs)

    def _sizes(self, func, name, args, kwargs, stays):
        if name == "_local_scalar_dense":
            return 1.0 if args[0].is_floating_point() else 1
        if not stays:
            return torch.ones(args[0].shape, dtype=kwargs.get("dtype") or args[0].dtype)
        if func._schema.is_mutable and name.endswith("_"):
            return args[0] if func._schema.returns else None
        if name == "_sample_dirichlet":
            return torch.empty_like(args[0])
        if name == "bincount":
            return torch.empty(args[2], dtype=torch.long, device="meta")

        def described(t):
            return (tuple(t.shape), t.stride(), t.dtype) if isinstance(t, torch.Tensor) else t

        def fresh(t):
            is_tensor = isinstance(t, torch.Tensor)
            return torch.empty_strided(t.shape, t.stride(), dtype=t.dtype, device="meta") if is_tensor else t

        key = func, repr(tree_map(described, (args, kwargs)))
        if key not in self._shapes:  # meta kernels are slow
            self._shapes[key] = func(*args, **kwargs)
        return tree_map(fresh, self._shapes[key])


def _enforce_rules(func, name, args, kwargs, tensors):
    if (generator := kwargs.get("generator")) is not None and generator.device.type == "cpu":
        raise RuntimeError(f"{func}: Expected a 'cuda' device type for generator but found 'cpu'")
    others = [each for each in tensors if not isinstance(each, OnCard)]
    if name in INDEXING:
        values = [each for each in args[2:3] if not isinstance(each, OnCard) and each.dim()]
        if not isinstance(args[0], OnCard) or values:
            raise RuntimeError(f"{func}: indices or values are not on the device of the indexed tensor")
    elif name not in ("_to_copy", "copy_") and not name.endswith("_like") and not name.startswith("new_"):
        written = func._schema.is_mutable and any(args[0] is each for each in others)
        if written or any(each.dim() for each in others):
            raise RuntimeError(f"{func}: Expected all tensors to be on the same device, but found cuda:0 and cpu")
    if name.startswith(("_fused_sgd", "_fused_adam")):
        for group in zip(*(each for each in args[:4] if isinstance(each, list) and each), strict=True):
            if len({(t.dtype, *(s for s, n in zip(t.stride(), t.shape, strict=True) if n > 1)) for t in group}) > 1:
                raise RuntimeError(f"{func}: params, grads and state must have same dtype, device, and layout")
    if name.startswith("_fft") and tensors[0].dtype == torch.bfloat16:
        raise RuntimeError("cuFFT: Unsupported dtype BFloat16")


def _attention(real):
    """CUDA's choice of a kernel asks the driver."""

    def attention(q, k, v, attn_mask=None, dropout_p=0.0, is_causal=False, *, scale=None):
        if torch.is_autocast_enabled("cuda"):
            q, k, v = q.bfloat16(), k.bfloat16(), v.bfloat16()
        with torch.autocast("cuda", enabled=False):
            if torch.backends.cuda.flash_sdp_enabled() and attn_mask is None and not dropout_p:
                return aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, 0.0, is_causal, scale=scale)[0]
            return aten._scaled_dot_product_attention_math(q, k, v, attn_mask, dropout_p, is_causal, scale=scale)[0]

    return lambda q, *rest, **named: (attention if q.is_cuda else real)(q, *rest, **named)


@cache
def _without_contexts():
    """Backward asks CUDAHooks::hasPrimaryContext, which needs a driver. From now on, `isAvailable` (false) answers."""
    hooks = ctypes.CDLL(str(Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"))._ZN2at6detail12getCUDAHooksEv
    hooks.restype = ctypes.POINTER(ctypes.c_void_p)
    pointer = hooks()
    table = (ctypes.c_void_p * 128).from_buffer_copy(ctypes.string_at(pointer[0] - 16, 1024))
    table[2 + 4] = table[2 + 3]  # the order of ATen/detail/AcceleratorHooksInterface.h, after two destructors
    pointer[0] = ctypes.addressof(table) + 16
    return table


@contextmanager
def pretend_gpu(sizes_only=False, gigabytes=80):
    import torch._dynamo  # it lists the real `torch.cuda` when it is imported

    card = Card.current = Card(sizes_only)
    stream = mock.Mock(["wait_stream"])
    answers = dict.fromkeys(["_lazy_init", "empty_cache", "reset_peak_memory_stats", "manual_seed_all"]) | {
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "current_device": 0,
        "get_device_name": "Pretend GPU",
        "mem_get_info": (gigabytes * 1e9,) * 2,
        "max_memory_reserved": 0,
        "Stream": stream,
        "current_stream": stream,
        "stream": nullcontext(),
    }
    functional = torch.nn.functional
    replaced = [(torch.cuda, name, lambda *_, answer=answer, **__: answer) for name, answer in answers.items()] + [
        (torch.cuda, "Event", Event),
        (torch.cuda, "synchronize", lambda *_: card.waits.update([f"{caller()} synchronize"]) or card.catch_up()),
        (torch.Tensor, "pin_memory", lambda tensor: card.pin(tensor)),
        (functional, "scaled_dot_product_attention", _attention(functional.scaled_dot_product_attention)),
        (torch.optim.Optimizer, "_accelerator_graph_capture_health_check", lambda _: None),
    ]
    with ExitStack() as stack:
        for owner, name, replacement in replaced:
            stack.enter_context(mock.patch.object(owner, name, replacement))
        for kinds in (_foreach_supported_types, torch.utils._foreach_utils._foreach_supported_types):
            kinds.append(OnCard)
        _without_contexts()
        torch._C._ensureCUDADeviceGuardSet()  # a guard that does nothing, as FakeTensorMode uses
        torch._C._set_only_lift_cpu_tensors(True)  # so that torch.tensor(..., device=) is seen as an upload
        torch.__future__.set_swap_module_params_on_conversion(True)  # parameters keep their identity, as on CUDA
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        stack.enter_context(card)
        yield card
