"""What a model can be asked to do, found by trying it on a few tokens."""

import warnings

import torch
from torch import Tensor

from dabexp.engine.borrowed import Borrowed, kept_with_argument
from dabexp.engine.comparison import attempt, is_close, relative_error
from dabexp.engine.language_model import LanguageModel
from dabexp.engine.prefix_tree import PrefixTree
from dabexp.engine.prefixes import Prefix
from dabexp.engine.weights import quiet_transformers
from dabexp.errors import UnsupportedError


def can_cache(lm: LanguageModel) -> bool:
    """Whether the model's body and head give its true logits on the prefix tree.

    If they do not, rereading the whole text must give them, or the model is refused. A borrowed model is probed at
    each call, as switching an adapter or a hook leaves no other trace.
    """
    if not isinstance(lm.checkpoint, Borrowed):
        return fits_prefix_tree(lm)
    ids = torch.tensor([[5, 6, 7]], device=lm.device)
    generated = attempt(lambda: _generated(lm, ids))
    from_parts = attempt(lambda: lm.called_head(lm.hidden(ids, torch.ones_like(ids))[0, -1]))
    rounding = max(2 * torch.finfo(lm.dtype).eps, 1e-4)  # the same kernels have run
    if generated is not None and from_parts is not None and relative_error(from_parts, generated) <= rounding:
        return fits_prefix_tree(lm)
    if is_close(lm, attempt(lambda: lm.plain_logits(ids, 1)[0, 0]), generated):
        return False
    raise UnsupportedError(
        f"The forward pass of {lm.checkpoint.name} does not give the logits that its own `generate` writes from, "
        "so dabexp would write another model's text. dabexp.logits_processor steers inside `generate`."
    )


@kept_with_argument
def fits_prefix_tree(lm: LanguageModel) -> bool:
    """Whether the tree gives the logits of a plain forward pass. Recurrent layers or an unusual head do not."""

    def on_tree() -> Tensor:
        tree = PrefixTree(lm, computed=lambda tokens: None)
        found = tree.predict([Prefix((5, 6, 7)).then(9), Prefix((8,)).then(9)], centred=False)[1]
        tree.plain_cache(tree.start([(8,)]))
        return found

    return is_close(lm, attempt(on_tree), lm.plain_logits(torch.tensor([[8, 9]], device=lm.device))[0, -1])


@kept_with_argument
@torch.enable_grad()
def passes_gradients(lm: LanguageModel) -> bool:
    """A quantised layer may have no backward pass, and then the residual stream alone would carry a wrong one."""
    blocked: list[bool] = []

    def record(module: torch.nn.Module, inputs: tuple[object, ...], output: object) -> None:
        if isinstance(output, Tensor) and output.is_floating_point() and not hasattr(module, "inv_freq"):
            blocked.append(any(getattr(value, "requires_grad", False) for value in inputs) and not output.requires_grad)

    def gradient() -> Tensor:
        ids = torch.tensor([[5, 6]], device=lm.device)
        embeddings = lm.model.get_input_embeddings()(ids).detach().requires_grad_()
        logits = lm.logits(lm.hidden(embeddings, torch.ones_like(ids)), centred=False)
        return torch.autograd.grad(logits[..., 5].sum(), embeddings)[0]

    hooks = [module.register_forward_hook(record) for module in lm.layers.modules()]
    try:
        return attempt(gradient) is not None and not any(blocked)
    finally:
        for hook in hooks:
            hook.remove()


def _generated(lm: LanguageModel, ids: Tensor) -> Tensor:  # -> [vocabulary]
    """The first token's logits in `generate`, before any of the model's settings for sampling."""
    options = {"max_new_tokens": 1, "do_sample": False, "num_beams": 1, "num_return_sequences": 1}
    options |= {"output_logits": True, "return_dict_in_generate": True, "disable_compile": True}
    with warnings.catch_warnings(action="ignore"), quiet_transformers():
        return lm.whole.generate(input_ids=ids, attention_mask=torch.ones_like(ids), **options).logits[0][0]
