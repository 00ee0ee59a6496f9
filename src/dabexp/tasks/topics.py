"""The paper's seven topics, and the user's own keywords."""

from dabexp.arguments import require_one_phrase
from dabexp.errors import require_choice
from dabexp.tasks import TaskConfig
from dabexp.words import forms_of, tidy_keywords

TOPICS = {
    "computer": ("router", "Linux", "keyboard", "server"),
    "legal": ("plea", "subpoena", "transcript", "bankrupt"),
    "military": ("torpedo", "headquarters", "infantry", "battlefield"),
    "politics": ("court", "culture", "communism", "capitalism"),
    "religion": ("Bible", "church", "priest", "saint"),
    "science": ("microscope", "mass", "mineral", "scientist"),
    "space": ("meteor", "planet", "satellite", "astronaut"),
}
CUSTOM_TOPIC = "custom"
HOW_TO_CHOOSE = f"Give task.keywords='[pizza,ice cream]', or a task.topic: {', '.join(TOPICS)}, all."


def keywords_by_topic(task: TaskConfig) -> dict[str | None, tuple[str, ...]]:
    """A task without keywords has the one topic None."""
    if task.keywords is not None:
        require_one_phrase("task.keywords", task.keywords)
        return {CUSTOM_TOPIC: tidy_keywords(task.keywords, HOW_TO_CHOOSE, task.forms)}
    if task.topic is None:
        return {None: ()}
    require_choice("task.topic", task.topic, [*TOPICS, "all"])
    chosen = [topic for topic in TOPICS if task.topic in (topic, "all")]
    return {topic: tidy_keywords(TOPICS[topic], forms=task.forms) for topic in chosen}


def forbidden_words(task: TaskConfig) -> tuple[str, ...]:
    """Every form of each word of `task.forbidden`."""
    if task.forbidden is None or task.forbidden == []:
        return ()
    require_one_phrase("task.forbidden", task.forbidden)
    words = tidy_keywords(task.forbidden, "Check task.forbidden.", task.forms)
    return tuple(dict.fromkeys(form for word in words for form in forms_of(word)))
