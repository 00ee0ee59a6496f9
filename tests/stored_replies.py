"""Run folders of chat replies with chosen outcomes, for reports."""

from stored import store_run

from dabexp.experiment.summary import summary
from dabexp.metrics.kind import kinds_of


def store_replies(root, method, passes, usable, drawn=30, row=None, **settings):
    """`passes` and `usable` have a value for each prompt. The second is the readers'."""

    def reply(at):
        return {
            "prompt": f"Request {at}",
            "continuation": f"Reply {at} and Thursday",
            "rules": [{"count": {"unit": "words", "min": None, "max": 5 + at}}],
            "forced": [[11, 20]],
            "drawn_tokens": drawn + at,
        } | (row(at) if row else {})

    task = {"name": "requests", "target": None}
    folder = store_run(root, method, passes, task=task, scored=["passes"], count=len(passes), row=reply, **settings)
    stored = folder.info()["settings"]
    folder.update_info(settings=stored | {"model": stored["model"] | {"chat": True}})
    scores = [score | {"read": usable[score["prompt_index"]]} for score in folder.scores()]
    rating = summary(scores, "read", "read_usable", kinds_of("read_usable")["read_usable"], "model-labelled by A")
    folder.save_scores(scores, [*folder.metrics(), rating | {"raters": []}])
    return folder
