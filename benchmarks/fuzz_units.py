"""Put random strings in mixed scripts through the splitter, and check that no text is lost.

python benchmarks/fuzz_units.py 1000000
"""

import sys
from random import Random

from rubricate.text.units import split_units

BLOCKS = [(0, 0x7F), (0x80, 0x24F), (0x370, 0x52F), (0x590, 0x6FF), (0x900, 0xE7F)]
BLOCKS += [
    (0x2000, 0x206F),
    (0x3000, 0x30FF),
    (0x4E00, 0x4FFF),
    (0xFF00, 0xFFEF),
    (0x1F300, 0x1F6FF),
]
PIECES = [
    *".!?。 \n\xa0\"'()[]{}$`|:,",
    ". ",
    "Dr. ",
    "e.g. ",
    "...",
    "1. ",
    "```",
    "The",
    "D",
    "“",
]


def main(count):
    random = Random(0)
    for _ in range(count):
        text = "".join(
            random.choice(PIECES)
            if random.random() < 0.6
            else chr(random.randint(*random.choice(BLOCKS)))
            for _ in range(random.randint(1, 30))
        )
        kept = "".join(unit.text for unit in split_units(text, "clause"))
        assert "".join(kept.split()) == "".join(text.split()), repr(text)
    print(f"{count:,} strings: no crash, and no character lost")


if __name__ == "__main__":
    main(int(sys.argv[1]))
