"""Small JSON schemas, and random ones with a valid value."""

import json


def record(required=None, **properties):
    return {"type": "object", "properties": properties, "required": list(properties) if required is None else required}


TEXT, NUMBER, INTEGER = {"type": "string"}, {"type": "number"}, {"type": "integer"}
CLOSED = {"additionalProperties": False}


def random_case(rng, depth=0):
    """A schema, and a value that is valid for it."""
    kind = rng.choice(["object"] * 3 + ["array", "union"] if depth < rng.randint(1, 3) else ["text", "number", "enum"])
    if kind == "object":
        members = {key: random_case(rng, depth + 1) for key in rng.sample(["a", "ab", "é", 'q"', "x y", ""], 3)}
        value = {key: members[key][1] for key in rng.sample(list(members), rng.randint(0, 3))}
        schema = record(list(value)[: rng.randint(0, 3)], **{key: case[0] for key, case in members.items()})
        return (schema | CLOSED, value) if rng.random() < 0.5 else (schema, {"extra": [None, {}]} | value)
    if kind == "array":
        schema, item = random_case(rng, depth + 1)
        return {"type": "array", "items": schema}, [item] * rng.randint(0, 4)
    if kind == "union":
        cases = [random_case(rng, depth + 1) for _ in range(2)]
        return {"anyOf": [schema for schema, _ in cases]}, rng.choice(cases)[1]
    if kind == "number":
        value = rng.choice([0, -0.0, 3.0, 19.99, 10**40 + 1, 2.5e-07, -1.6021766340000001e-19, 6.02e123, -12])
        limits = rng.choice([{}, {"minimum": value}, {"minimum": -abs(value) - 1, "maximum": abs(value) * 2 + 1}])
        return (INTEGER if value == int(value) else NUMBER) | limits, value
    value = "".join(rng.choices(["Renée", "😀", "打", "\n", '"', "\\", "/", "\x01", " ", "word count", "\t"], k=3))
    if kind == "enum":
        return {"enum": [value + "s", value, 1, None, False]}, rng.choice([value, 1, None, False])
    return TEXT | rng.choice([{}, {"maxLength": len(value)}]), value


def random_text(rng, value):
    layout = rng.choice(
        [{}, {"indent": 4}, {"indent": "\t"}, {"separators": (",", ":")}, {"separators": (" ,  ", " : ")}]
    )
    text = json.dumps(value, ensure_ascii=rng.random() < 0.5, **layout)
    return text.replace("\n", rng.choice(["\n", "\r\n"])).replace("/", rng.choice(["/", r"\/"])) + rng.choice(
        ["", "\n"]
    )
