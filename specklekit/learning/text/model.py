"""A fitted model of text: it scores other text, and writes its own."""

from dataclasses import dataclass

import numpy as np

from optics.backend import Backend
from optics.rows import Array, blocks
from readout.metrics import softmax, total_bits
from readout.ngram import Grams
from specklekit.io.corpus import ALPHABET, to_symbols, to_text
from specklekit.learning.model.model import Model
from specklekit.learning.text.slices import shuffled_windows

MAX_GENERATED = 10**7
_WINDOWS_AT_ONCE = 2**16


@dataclass(frozen=True, eq=False)
class TextModel:
    """The ``model`` of a `TextResult`, or what `load_text_model` reads.

    Like any `Model`, it redraws ideal optics or a simulator by itself, and needs a ``backend`` only if its bench was
    a physical one. It refuses a bench that has changed.

    Attributes
    ----------
    window
        How many characters it sees.
    model
        The encoding, the optics and the readout. Its rows are windows of symbols, and its classes the next symbol.

    Examples
    --------
    >>> import specklekit as sk
    >>> task = sk.TextTask(sk.to_symbols("light scatters " * 100), window=3)
    >>> model = task.run(task.stack(features=64)).model
    >>> model.generate(9, prompt="light", temperature=0)
    ' scatters'
    >>> model.score("light scatters light") < 0.1
    True
    """

    window: int
    model: Model

    def score(self, text: str | Array, backend: Backend | None = None) -> float:
        """Bits per character, of all characters but the first ``window``.

        Parameters
        ----------
        text
            A string, or the symbols that `read_corpus` gives. Each distinct window takes one frame.
        backend
            The model's bench, if that is a physical one.
        """
        symbols = to_symbols(text) if isinstance(text, str) else checked_symbols(text)
        if len(symbols) <= self.window:
            raise ValueError(f"the text has {len(symbols)} symbols, and the model needs more than {self.window}")
        grams = Grams.count(symbols, self.window + 1, ALPHABET)
        windows, counts = shuffled_windows(grams, self.window, repeats=1, seed=0)
        with self.model.scorer(backend) as logits_of:
            parts = blocks(len(windows), _WINDOWS_AT_ONCE)
            bits = sum(total_bits(logits_of(windows[part]), counts[part]) for part in parts)
        return bits / grams.total

    def generate(
        self, length: int, prompt: str = "", temperature: float = 1.0, seed: int = 0, backend: Backend | None = None
    ) -> str:
        """The characters that follow the prompt, each drawn from the model's probabilities.

        Parameters
        ----------
        length
            How many. Each takes one frame.
        prompt
            The text so far. A short one gets spaces in front.
        temperature
            Under 1 favours the likelier characters, and 0 always takes the likeliest.
        seed
            Draws the characters.
        backend
            The model's bench, if that is a physical one.
        """
        if not 0 <= length <= MAX_GENERATED:
            raise ValueError(f"the length must be from 0 to {MAX_GENERATED:,}, not {length}")
        if not 0 <= temperature < np.inf:
            raise ValueError(f"the temperature must be 0 or more, not {temperature}")
        generator = np.random.default_rng(seed)
        symbols = [0] * self.window + to_symbols(prompt).tolist()
        start = len(symbols)
        with self.model.scorer(backend) as logits_of:
            for _ in range(length):
                logits = logits_of(np.array([symbols[-self.window :]]))
                if temperature:
                    symbols.append(int(generator.choice(ALPHABET, p=softmax(logits / temperature)[0])))
                else:
                    symbols.append(int(logits.argmax()))
        return to_text(symbols[start:])


def checked_symbols(symbols: Array) -> Array:
    symbols = np.asarray(symbols)
    is_integers = symbols.ndim == 1 and symbols.dtype.kind in "ui"
    if not is_integers or (symbols.size and not 0 <= symbols.min() <= symbols.max() < ALPHABET):
        raise ValueError(f"symbols are whole numbers from 0 to {ALPHABET - 1}, as `to_symbols` and `read_corpus` give")
    return symbols
