"""A device that computes on the CPU, and refuses to mix its tensors with the CPU's, as CUDA does.

It changes torch for the whole process. Run as a script, it prints what each method does on it, as JSON.
"""

import json
import sys
from collections import Counter
from itertools import pairwise
from statistics import median_low
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
CPU = torch.device("cpu")
WAITS = Counter()  # operations for which a GPU's host would wait
UPLOADS = Counter()
_SHAPED_BY_VALUES = {
    aten.nonzero,
    aten._unique2,
    aten.unique_dim,
    aten.masked_select,
    aten._local_scalar_dense,
    aten.equal,
}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class Remote(torch.Tensor):
    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), options=None):
        return computed(function, arguments, options or {})

    def tolist(self):
        return self.cpu().tolist()

    def data_ptr(self):
        return self.held.data_ptr()

    def __repr__(self):
        return f"Remote({self.held!r})"


def computed(function, arguments, options):
    kind, target = function.overloadpacket, options.get("device")
    tensors = [value for value in tree_flatten((arguments, options))[0] if isinstance(value, torch.Tensor)]
    remote = any(isinstance(tensor, Remote) for tensor in tensors)
    if not remote and (target is None or target.type != DEVICE.type):
        return function(*arguments, **options)
    indices = [index for index in arguments[1] if index is not None] if kind in _INDEXING else []
    strays = [t for t in tensors if not isinstance(t, Remote) and t.dim() and not any(t is index for index in indices)]
    if remote and strays and kind is not aten.copy_:
        raise RuntimeError(f"{function} mixes a CPU tensor of shape {tuple(strays[0].shape)} with the device's")
    leaves = (target is not None and target.type == "cpu") or (
        kind is aten.copy_ and not isinstance(arguments[0], Remote)
    )
    if leaves or kind in _SHAPED_BY_VALUES or any(index.dtype == torch.bool for index in indices):
        WAITS[kind.__name__] += 1
    if not leaves and (strays or (not remote and tensors)) and kind in (aten.copy_, aten._to_copy, aten.to):
        UPLOADS[kind.__name__] += 1
    UPLOADS["index"] += remote and any(not isinstance(index, Remote) for index in indices)
    owners = {id(tensor.held): tensor for tensor in tensors if isinstance(tensor, Remote)}
    plain_arguments, plain_options = tree_map(lambda v: v.held if isinstance(v, Remote) else v, (arguments, options))
    result = function(*plain_arguments, **plain_options | ({} if target is None else {"device": CPU}))

    def wrapped(value):
        if not isinstance(value, torch.Tensor) or leaves:
            return value
        return owners[id(value)] if id(value) in owners else Remote(value)

    return tree_map(wrapped, result)


class Factories(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        return computed(function, arguments, options or {})


class FromLists(TorchFunctionMode):
    """These build a tensor below the dispatcher, straight in the device's memory."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = dict(options or {})
        if function in (torch.tensor, torch.as_tensor) and options.get("device") is not None:
            device = options.pop("device")
            return function(*arguments, **options).to(device)
        if function is torch.Tensor.new_tensor:
            return torch.tensor(arguments[1], dtype=options.get("dtype", arguments[0].dtype)).to(arguments[0].device)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__) and isinstance(arguments[0], Remote):
            places = arguments[1] if isinstance(arguments[1], tuple) else (arguments[1],)
            places = tuple(torch.tensor(at, dtype=torch.long) if isinstance(at, list) else at for at in places)
            values = [
                value
                if isinstance(value, torch.Tensor)
                else torch.full((), value, dtype=arguments[0].dtype, device=DEVICE)
                for value in arguments[2:]
            ]
            arguments = (arguments[0], places, *values)
        return function(*arguments, **options)


class HostGenerator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)


def install():
    """Before any backward pass: autograd counts the devices at its first."""
    global DEVICE
    _setup_privateuseone_for_python_backend("second")
    DEVICE = torch.device("second", 0)
    torch.__future__.set_swap_module_params_on_conversion(True)
    torch.autograd.set_multithreading_enabled(False)
    torch.Generator = HostGenerator


def main(model, classifier, steer):
    install()
    import transformers as tf

    import dabexp
    from dabexp import constraints as c
    from dabexp.engine import Engine
    from dabexp.experiment.config.resolvers import class_defaults
    from dabexp.methods.search.queries import Scheduler
    from dabexp.presets import shipped

    def load(kind, name):
        return kind.from_pretrained(name, attn_implementation="eager"), tf.AutoTokenizer.from_pretrained(name)

    pairs = [
        [load(tf.AutoModelForCausalLM, model), load(tf.AutoModelForSequenceClassification, classifier)] for _ in "ab"
    ]
    extra = {name: {"instruction": "Go."} for name in ("prompt", "contrast")}
    extra |= {name: {"steer": steer} for name in ("lm_steer", "caa")}
    extra |= {"rescore": {"top_k": 2}, "smc": {"particles": 2}, "beam": {"width": 2}, "search": {"patience": 8}}

    def texts(lm, judge, cache):
        wrapped, found = dabexp.Model(*lm), {}
        for name in shipped("method"):
            method = {"name": name} | extra.get(name, {}) | ({"steps": 2} if "steps" in class_defaults(name) else {})
            for constraint in (c.classifier(judge, "positive"), c.keywords(["ice", "mass"])):
                try:
                    rows = wrapped.generate(
                        ["Hi", "The road"], constraint, method, samples=2, length=4, cache=cache, stop="eos", chat=False
                    )
                except dabexp.errors.UnsupportedError:
                    continue
                found[f"{name} {constraint.kind}"] = list(rows["continuation"])
        return found

    report = {"cpu": texts(*pairs[0], "tree")}
    Factories().__enter__()
    FromLists().__enter__()
    for part, _ in pairs[1]:
        part.to(DEVICE)
    for cache in ("static", "tree"):
        report[cache] = texts(*pairs[1], cache)

    def traffic(owner, name, method, cache="static", pick=max, **settings):
        """The most waits and uploads from one token to the next, with few rows and with many."""
        found, step = [], getattr(owner, name)
        for samples in (1, 4):
            marks = []

            def marked(*arguments, marks=marks):
                marks.append((WAITS.total(), UPLOADS.total()))
                return step(*arguments)

            with patch.object(owner, name, marked):
                wanted, options = (
                    c.classifier(pairs[1][1], "positive"),
                    {"samples": samples, "length": 6, "chat": False} | settings,
                )
                dabexp.Model(*pairs[1][0]).generate(["Hi", "The road"], wanted, method, cache=cache, **options)
            steps = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(marks[1:6])]  # the first also prepares
            found.append(list(map(pick, zip(*steps, strict=True))))
        return found

    letters = [a + b for a in "aeimorstz" for b in "qx"]
    report["traffic"] = {
        "static": traffic(Engine, "ruled", "sample"),
        "dab": traffic(Engine, "ruled", {"name": "dab", "steps": 1}),
        "tree": traffic(Engine, "ruled", "sample", "tree"),
        "bans": traffic(Engine, "ruled", "sample", banned=letters),
        # It waits more often where a draft ends and is scored.
        "search": traffic(Scheduler, "_answer", "search", pick=median_low, chat=True, repetition_penalty=1.2),
    }
    try:
        report["mixed"] = (torch.ones(2, device=DEVICE) + torch.ones(2)).tolist()
    except RuntimeError as error:
        report["mixed"] = str(error)
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
