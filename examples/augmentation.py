"""Shifted copies of a few digits teach a network that a digit's position does not matter.

    python examples/augmentation.py mnist_5k.csv.gz

The file has no header, and one image in each row: 784 pixels from 0 to 255, and then the digit.
"""

import sys

import numpy as np
from sklearn.model_selection import train_test_split

from clearfit import MLPClassifier
from clearfit.augment import Shift

TRAINING_IMAGES = 500


def error_rates(path: str) -> dict[str, float]:
    """The share of unseen digits that the same network misreads, without and with shifts."""
    rows = np.loadtxt(path, delimiter=",", dtype=np.uint8)
    pixels, digits = rows[:, :-1].astype(np.float32) / 255, rows[:, -1]
    X, X_test, y, y_test = train_test_split(
        pixels, digits, train_size=TRAINING_IMAGES, stratify=digits, random_state=0
    )
    errors = {}
    for name, augment in {"as they are": None, "shifted": Shift((28, 28), pixels=2)}.items():
        network = MLPClassifier(
            hidden_layer_sizes=(128,),
            batch_size=50,
            learning_rate="cosine",
            learning_rate_init=0.01,
            max_iter=100,
            n_iter_no_change=100,
            # Pixels share one scale already; standardising would blow up the rarely inked ones.
            standardize=False,
            augment=augment,
            random_state=0,
        )
        errors[name] = 1 - network.fit(X, y).score(X_test, y_test)
    return errors


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for name, error in error_rates(sys.argv[1]).items():
        print(f"Trained on {TRAINING_IMAGES} images {name}: {error:.1%} of the others are misread.")
