"""The trials of the MEG experiment, and their seven features."""

from itertools import product

import numpy as np
import pandas as pd

from brainlayers.characters.segments import N_LEVELS, morph
from brainlayers.core.errors import InputError

FEATURES = ("position", "n_edges", "contrast", "evidence", "category", "difficulty", "button")
N_CELLS = 64
"""2 pairs × 8 levels × 2 sides × 2 response mappings."""

# The faded segment makes a letter of one pair and a digit of the other, which parts contrast from evidence.
_LETTER_SIGN = {"4-H": 1, "6-E": -1}
_PAPER_BLOCK = 48
_PASSIVE_SHARE = 1 / 6
_CODES = {"left": 0.0, "right": 1.0, "digit": 0.0, "letter": 1.0}


def make_conditions() -> pd.DataFrame:
    """The 32 distinct displays, with the six features that a display fixes.

    `n_edges` counts the segments that the morph leaves alone. `contrast` and `difficulty` run from 0 to 1,
    and `evidence` from −1 (a clear digit) to 1 (a clear letter).
    """
    rows = []
    for (pair, sign), level, position in product(_LETTER_SIGN.items(), range(N_LEVELS), ("left", "right")):
        evidence = sign * (2 * level - (N_LEVELS - 1)) / (N_LEVELS - 1)
        rows.append(
            {
                "condition": f"{pair}_{level}_{position}",
                "pair": pair,
                "position": position,
                "n_edges": int(morph(pair, 0).sum()),
                "contrast": level / (N_LEVELS - 1),
                "evidence": evidence,
                "category": "letter" if evidence > 0 else "digit",
                "difficulty": 1 - abs(evidence),
            }
        )
    return pd.DataFrame(rows)


def make_design(n_trials: int, rng: np.random.Generator) -> pd.DataFrame:
    """Draw an order of trials in which every condition occurs equally often under each response mapping.

    `n_trials` is a multiple of 64. Blocks have the paper's 48 trials where it allows that, and otherwise 32.
    Returns one row per trial, in the order that `rng` drew. To the columns of `make_conditions` it adds
    `block` (from 1), `letter_button` (the mapping, which swaps at each block), `passive`, and `button`: the
    correct one, missing on passive trials.
    """
    if n_trials <= 0 or n_trials % N_CELLS:
        raise InputError(f"{n_trials} trials cannot balance the design. Use a multiple of {N_CELLS}.")
    conditions = make_conditions()
    block_size = len(conditions) if n_trials % (2 * _PAPER_BLOCK) else _PAPER_BLOCK
    n_rounds, n_passive = n_trials // (2 * block_size), round(block_size * _PASSIVE_SHARE)
    deck = np.concatenate([rng.permutation(len(conditions)) for _ in range(n_trials // N_CELLS)])
    hands = np.hstack([part.reshape(n_rounds, -1) for part in np.split(deck, [n_rounds * n_passive])])
    mappings = rng.permutation(["left", "right"]).tolist()
    # Each hand is played once under each mapping, so the button stays orthogonal on the active trials.
    blocks = [
        conditions.iloc[hand]
        .assign(block=block, letter_button=mapping, passive=np.arange(block_size) < n_passive)
        .sample(frac=1, random_state=rng)
        for block, (hand, mapping) in enumerate(product(hands, mappings), start=1)
    ]
    design = pd.concat(blocks, ignore_index=True)
    return design.assign(button=button_for(design["category"] == "letter", design))


def button_for(is_letter: pd.Series, design: pd.DataFrame) -> pd.Series:
    """The button, `left` or `right`, that reports each answer under its trial's mapping; none if passive."""
    is_right = is_letter == (design["letter_button"] == "right")
    return is_right.map({False: "left", True: "right"}).mask(design["passive"])


def feature_codes(design: pd.DataFrame) -> pd.DataFrame:
    """The features of a `design` from `make_design`, as numbers to correlate or regress on.

    Returns trials × 7 floats: `right` and `letter` are 1, their opposites 0, and missing is NaN.
    """
    return design[list(FEATURES)].map(lambda value: _CODES.get(value, value)).astype(float)
