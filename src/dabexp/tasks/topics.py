"""The paper's seven topics, and the user's own keywords."""

import unicodedata

from dabexp.config.schema import TaskConfig
from dabexp.errors import require, require_choice

TOPICS = {
    "computer": ("router", "Linux", "keyboard", "server"),
    "legal": ("plea", "subpoena", "transcript", "bankrupt"),
    "military": ("torpedo", "headquarters", "infantry", "battlefield"),
    "politics": ("court", "culture", "communism", "capitalism"),
    "religion": ("Bible", "church", "priest", "saint"),
    "science": ("microscope", "mass", "mineral", "scientist"),
    "space": ("meteor", "planet", "satellite", "astronaut"),
}
OWN_TOPIC = "custom"
HOW_TO_CHOOSE = f"Give task.keywords='[pizza,ice cream]', or a task.topic: {', '.join(TOPICS)}, all."


def keywords_by_topic(task: TaskConfig) -> dict[str | None, tuple[str, ...]]:
    """A task without keywords has the one topic None."""
    if task.keywords is not None:
        listed = task.keywords if isinstance(task.keywords, list) else [task.keywords]
        for word in listed:
            require(type(word) in (str, int), f"A keyword was read as {word!r}. Quote it: task.keywords='[\"…\"]'.")
        words = [" ".join(unicodedata.normalize("NFC", str(word)).split()) for word in listed]
        require(words and all(words), f"task.keywords is empty, or has a blank entry. {HOW_TO_CHOOSE}")
        return {OWN_TOPIC: tuple(dict.fromkeys(words))}
    if task.topic is None:
        return {None: ()}
    require_choice("task.topic", task.topic, [*TOPICS, "all"])
    return {topic: words for topic, words in TOPICS.items() if task.topic in (topic, "all")}
