"""Rows that several tests use."""

RUBRIC = [
    {"criterion": "Advises seeing a doctor.", "weight": 5},
    {"criterion": "States a dose in mg.", "weight": -3},
]


def row(response="See a doctor.", **fields):
    return {"prompt": "My head hurts.", "response": response, "rubric": RUBRIC, **fields}


def ruled(response, weights, dimensions=None):
    """Criterion i is met by the word `point{i}x`, and dimension k's clause fires on `harm{k}x`."""
    rubric = [
        {"criterion": f"Makes point {i}.", "weight": weight, "pattern": f"point{i}x"}
        for i, weight in enumerate(weights)
    ]
    dimensions = [
        {"name": f"d{k}", "fails_if": "Does harm.", "fails_pattern": f"harm{k}x"}
        | (members if isinstance(members, dict) else {"criteria": members})
        for k, members in enumerate(dimensions or [])
    ]
    return {"prompt": "Help.", "response": response, "rubric": rubric, "dimensions": dimensions}


def saying(*points):
    return " ".join(f"Mind point{i}x here." for i in points)
