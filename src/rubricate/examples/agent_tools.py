"""The tools of agent.yaml. The policy is shown each public function's type hints and docstring."""

_STOCK = {"pens": 41, "cups": 58, "lamps": 17, "chairs": 93, "clocks": 26, "kettles": 64}


def stock(item: str) -> int | str:
    """Count an item in stock.

    Args:
        item: Its name.
    """
    return _STOCK.get(item, "No such item.")
