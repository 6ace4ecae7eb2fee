"""An attention back end for Hugging Face transformers. `import serrate` does not import it."""

from __future__ import annotations

import transformers

from serrate.transformers._attention import attention_forward
from serrate.transformers._mask import make_mask
from serrate.transformers._positions import pass_on_positions

__all__ = ["register"]


def register() -> None:
    """Makes `attn_implementation="serrate"` work in transformers.

    It serves padded and flattened batches, training and cached generation. A mask or an option that
    it cannot honour raises ValueError.
    """
    transformers.AttentionInterface.register("serrate", attention_forward)
    # Without a mask function of the same name, transformers would drop the padding mask.
    transformers.AttentionMaskInterface.register("serrate", make_mask)
    pass_on_positions("serrate")
