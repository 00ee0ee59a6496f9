"""A model that the caller has loaded. It can be used wherever a checkpoint can, and is left unchanged."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import torch

from dabexp.checkpoints import Checkpoint
from dabexp.errors import require

Function = TypeVar("Function", bound=Callable[..., Any])
_LOCK = threading.RLock()  # two of dabexp's objects may borrow one model, or share a tokenizer


class Borrowed(Checkpoint):
    def __init__(self, model: Any, tokenizer: Any) -> None:
        require(
            isinstance(model, torch.nn.Module) and hasattr(model, "config") and hasattr(tokenizer, "get_vocab"),
            "Give a transformers model and then its tokenizer. For a name or a folder, use dabexp.Model.load.",
        )
        source = model.config.name_or_path
        name = Path(source).name if Path(source).is_dir() else source
        super().__init__(name or type(model).__name__, source, "", local=True)
        self.model = (
            model.get_base_model() if hasattr(model, "peft_config") and hasattr(model, "get_base_model") else model
        )
        self.whole, self.tokenizer = model, tokenizer  # `model` is what lies inside peft's wrapper
        self.derived: dict[Any, Any] = {}  # cached results that depend on it: see `remembered`
        self._signature: list[Any] = []

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    @property
    def fingerprint(self) -> str:
        total = hashlib.sha256()
        for weight in self.model.parameters():
            total.update(weight.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        return total.hexdigest()[:12]

    @property
    def device(self) -> torch.device:
        """The device of its input. `model.device` can be `meta` where `device_map` has offloaded weights."""
        embedding = self.model.get_input_embeddings()
        placed = getattr(getattr(embedding, "_hf_hook", None), "execution_device", None)
        return self.model.device if placed is None else torch.device(placed)

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Within it, the model has no dropout and takes no gradients. Threads take turns."""
        with _LOCK:
            modes = {module: module.training for module in self.whole.modules()}
            trained = [weight for weight in self.whole.parameters() if weight.requires_grad]
            try:
                self.whole.eval().requires_grad_(False)
                yield
            finally:
                for module, mode in modes.items():
                    module.training = mode
                for weight in trained:
                    weight.requires_grad_()

    def forget_if_changed(self) -> None:
        """Drops the cached results if the caller has trained, moved, resized or hooked the model since the last call.

        Only the input and output embeddings are ever copied, so no other weights are compared.
        """
        layers = filter(None, [self.model.get_input_embeddings(), self.model.get_output_embeddings()])
        tables = [weight for layer in layers for weight in layer.parameters() if not weight.is_meta]
        signature = [len(self.tokenizer), self.tokenizer.chat_template]
        signature += [(table.data_ptr(), table._version, table.sum(dtype=torch.float32).item()) for table in tables]
        signature += [(id(module), hook_ids(module)) for module in self.whole.modules()]
        if signature != self._signature:
            self.derived.clear()
            self._signature = signature


def hook_ids(module: torch.nn.Module) -> list[int]:
    """Identifies what runs with a module besides its class's code: its hooks, and a replaced `forward`."""
    replaced = [id(vars(module)["forward"])] if "forward" in vars(module) else []
    return [*module._forward_pre_hooks, *module._forward_hooks, *replaced]


@contextmanager
def lent(checkpoints: Iterable[Checkpoint], begun: bool = False) -> Iterator[None]:
    """Enters `Borrowed.lent` for each that is borrowed. Once a call has `begun`, its cached results are kept."""
    with ExitStack() as stack:
        stack.enter_context(torch.inference_mode(False))  # the caller's inference mode would forbid gradients
        for kind in ("cpu", "cuda"):  # under autocast, rounded results would be cached for later calls
            stack.enter_context(torch.autocast(kind, enabled=False))
        for checkpoint in checkpoints:
            if isinstance(checkpoint, Borrowed):
                stack.enter_context(checkpoint.lent())
                if not begun:
                    checkpoint.forget_if_changed()
        yield


def remembered(maxsize: int | None = None) -> Callable[[Function], Function]:
    """`lru_cache`, but a result for a borrowed model is kept with that model, and so never keeps it alive."""

    def decorate(function: Function) -> Function:
        cached = lru_cache(maxsize)(function)

        @wraps(function)
        def call(*arguments: Any) -> Any:
            owner = next((argument for argument in arguments if isinstance(argument, Borrowed)), None)
            if owner is None:
                return cached(*arguments)
            if (function, arguments) not in owner.derived:
                owner.derived[function, arguments] = function(*arguments)
            return owner.derived[function, arguments]

        vars(call)["cache_clear"] = cached.cache_clear
        return cast(Function, call)

    return decorate


def kept_with_argument(function: Function) -> Function:
    """Remembers a function's results for as long as its first argument lives."""

    @wraps(function)
    def call(owner: Any, *others: Any) -> Any:
        results = vars(owner).setdefault("_derived", {})
        if (function, others) not in results:
            results[function, others] = function(owner, *others)
        return results[function, others]

    return cast(Function, call)
