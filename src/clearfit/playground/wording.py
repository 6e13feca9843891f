"""Settings and losses in the words and figures of the page."""

from clearfit.diagnosis.records import Change

_ACTIVATION_TITLES = {
    "tanh": "tanh",
    "relu": "ReLU",
    "leaky_relu": "Leaky ReLU",
    "silu": "SiLU",
    "identity": "Linear",
}
_PHRASES = {
    "learning_rate": "set the learning rate to {:g}",
    "l1": "set the L1 penalty to {:g}",
    "l2": "set the L2 penalty to {:g}",
    "dropout": "set the dropout to {:g}",
    "batch_size": "use batches of {}",
    "train_share": "train on {}% of the points",
    "features": "switch on the inputs x₁ and x₂",
    "seed": "start from new weights",
    "degree": "use a polynomial of degree {}",
    "scaled": "scale the features",
    "c1": "set c1 to {:g}",
    "a": "set the decay a to {:g}",
}


def activation_title(name: str) -> str:
    return _ACTIVATION_TITLES.get(name) or name.replace("_", " ").capitalize()


def loss_figure(loss: float) -> str:
    """As the panel of losses writes it."""
    return f"{loss:.3f}" if 0.001 <= loss < 100 else f"{float(f'{loss:.2g}'):g}"


def advice(change: Change) -> str:
    """A sentence that says how to make the change."""
    *others, last = (_phrase(name, value) for name, value in change.items())
    sentence = f"{', '.join(others)} and {last}" if others else last
    return f"{sentence[0].upper()}{sentence[1:]}."


def _phrase(name: str, value: object) -> str:
    match name, value:
        case "activation", str(activation):
            return f"use {activation_title(activation)} units"
        case "optimiser", str(optimiser):
            return f"train with {optimiser.capitalize()}"
        case "layers", (size,):
            return f"use one hidden layer of {size} neurons"
        case "layers", tuple(sizes):
            return f"use hidden layers of {' and '.join(map(str, sizes))} neurons"
    return _PHRASES[name].format(value)
