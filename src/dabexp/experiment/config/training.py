"""The settings of `dabexp train`."""

from dataclasses import dataclass, field

from omegaconf import MISSING

from dabexp.errors import require, require_choice, require_positive, require_range


@dataclass
class DataConfig:
    train: str = MISSING  # a file or a Hub dataset
    test: str | None = None  # without one, a tenth of `train` is held out
    subset: str | None = None
    train_split: str = "train"
    test_split: str = "test"
    text_column: str = "text"
    label_column: str = "label"
    threshold: float | None = None  # turns a fractional label into 0 or 1
    half: int | None = None  # 0 or 1: the two halves share no text
    balance: bool = False  # cuts each class to the size of the smallest
    max_rows: int | None = None
    max_test_rows: int = 2000
    recase: float = 0.0  # share of lower-cased, tokenised texts rewritten as ordinary text
    detokenise: bool | None = None  # recases every text, held-out ones too, and mends its quotes and signs
    cut: float | None = None  # share of texts cut off at a random word, for a classifier that reads unfinished ones
    credit: str = "Not stated."
    licence: str = "Not stated."

    def __post_init__(self) -> None:
        require_choice("recipe.data.half", self.half, [None, 0, 1])
        require_range("recipe.data.recase", self.recase, 0, 1)
        require_range("recipe.data.cut", self.cut or 0, 0, 1)
        require_range("recipe.data.max_test_rows", self.max_test_rows, 2)
        if self.max_rows is not None:
            require_range("recipe.data.max_rows", self.max_rows, 2)


@dataclass
class RecipeConfig:
    name: str = MISSING
    kind: str = "adapter"  # for a classifier; a `steer` for LM-Steer; or `means` for CAA
    purpose: str = "A classifier."
    base: str = MISSING
    labels: list[str] = MISSING  # the classes' names; the data gives a name or its index
    data: DataConfig = field(default_factory=DataConfig)
    rank: int = 8
    batch_size: int = 32  # texts for an adapter, tokens for a steer
    learning_rate: float = 5e-4
    max_tokens: int = 64
    top_layers: int = 8  # an adapter's; the backward pass stops below them
    epochs: int = 1  # an adapter's
    embeddings: str | None = None  # an adapter's: a language model, whose frozen table it reads, as MuCoLA's does
    precision: str | None = None  # of an adapter's training: bf16, or by default fp32
    steps: int = 400  # a steer's
    penalty: float = 0.0  # on a steer's squared weights
    max_kl: float | None = None  # a steer is scaled so that its default strength moves predictions this far at most

    def __post_init__(self) -> None:
        require(len(set(self.labels)) == len(self.labels) >= 2, "recipe.labels needs two or more distinct names.")
        require_choice("recipe.kind", self.kind, ["adapter", "steer", "means"])
        require(self.kind != "steer" or len(self.labels) == 2, "A steer needs exactly two recipe.labels.")
        require(self.kind == "adapter" or not self.embeddings, "recipe.embeddings is for recipe.kind=adapter.")
        require_choice("recipe.precision", self.precision or "fp32", ["fp32", "bf16"])
        require_range("recipe.penalty", self.penalty, 0)
        if self.max_kl is not None:
            require_positive("recipe.max_kl", self.max_kl)
        for key in ("rank", "top_layers", "epochs", "steps", "batch_size", "learning_rate", "max_tokens"):
            require_positive(f"recipe.{key}", getattr(self, key))


@dataclass
class TrainConfig:
    recipe: RecipeConfig = MISSING
    output: str = "results/trained/${recipe.name}"
    seed: int = 0
    device: str = "auto"
    force: bool = False
