"""The fused RNN operator, whose weights are one flat vector."""

from typing import Any

from compare.mxnet_cases.graph import Group, Model, Tensor, data, op, variable

_STEPS, _BATCH, _FEATURES, _STATE = 5, 2, 3, 4


def _rnn(
    mode: str, layers: int = 1, directions: int = 1, zero_state: bool = False, **attributes: Any
) -> list[Tensor]:
    shape = (layers * directions, _BATCH, _STATE)
    state_count = 2 if mode == "lstm" else 1
    states = [op._zeros(shape=shape) if zero_state else data(*shape) for _ in range(state_count)]
    result = op.RNN(
        data(_STEPS, _BATCH, _FEATURES),
        variable(),
        *states,
        mode=mode,
        state_size=_STATE,
        num_layers=layers,
        bidirectional=directions == 2,
        **attributes,
    )
    return result.outputs(1 + state_count if attributes.get("state_outputs") else 1)


_VARIANTS: dict[str, dict[str, Any]] = {
    "plain": {},
    "states": {"state_outputs": True},
    "layers": {"layers": 3, "p": 0.5, "state_outputs": True},
    "bidirectional": {"directions": 2, "zero_state": True},
    "bidirectional-layers": {"layers": 2, "directions": 2, "state_outputs": True},
}
# With oneDNN switched off, MXNet miscounts this operator's inputs and outputs.
RNN: Group = {
    f"{mode}-{name}": Model(_rnn(mode, **variant), needs_onednn=True)
    for mode in ("rnn_relu", "rnn_tanh", "lstm", "gru")
    for name, variant in _VARIANTS.items()
}

GROUPS = {"rnn": RNN}
