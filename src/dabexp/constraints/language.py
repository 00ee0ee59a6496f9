"""Whether a text is plainly not English. The bundled classifiers and the shipped cues know no other language."""

from functools import cache, lru_cache
from typing import Any

import regex

from dabexp.words import UNSPACED

_WORD = regex.compile(rf"[{UNSPACED}]|[\p{{L}}\p{{M}}]+")
_FEWEST_WORDS = 3  # a name or a greeting says too little: "Hi" and "The pizza" could be many languages
# How many times as likely as English another language must be. No shipped English prompt reaches 6. In the shortest
# texts a dish or a name weighs much: "Describe crème brûlée." has 250.
_LEAST_ODDS, _SURE_ODDS, _SURE_ODDS_OF_SHORTEST = 10, 30, 500
_CHARACTERS_READ = 2000


def foreign_language(text: str, surely: bool = False) -> str | None:
    """The code of its likeliest language, such as "fr". None if it may be English."""
    text = text[:_CHARACTERS_READ]
    language, odds = _likeliest(text)
    if not surely:
        return language if odds >= _LEAST_ODDS else None
    is_shortest = len(_WORD.findall(text)) == _FEWEST_WORDS
    return language if odds >= (_SURE_ODDS_OF_SHORTEST if is_shortest else _SURE_ODDS) else None


def is_english(text: str) -> bool:
    """False also for a text that is too short to tell."""
    return _likeliest(text[:_CHARACTERS_READ])[0] == "en"


@lru_cache(4096)
def _likeliest(text: str) -> tuple[str | None, float]:
    """The language, and its odds against English."""
    if len(_WORD.findall(text)) < _FEWEST_WORDS:
        return None, 0.0
    ranked = _identifier().rank(text)
    language, probability = ranked[0]
    return language, probability / max(dict(ranked)["en"], 1e-30)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # it loads its model

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
