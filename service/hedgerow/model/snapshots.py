"""A model as a ``Snapshot``, for export and import. A snapshot may come from anywhere, so it is checked in full."""

import base64
import binascii
import zlib

import msgspec
import numpy as np

from hedgerow.errors import InputError, StateError
from hedgerow.events.config import Limits
from hedgerow.events.settings import STATE_FORMAT, Snapshot
from hedgerow.model import schema
from hedgerow.model.experts import check_size
from hedgerow.model.model import Model
from hedgerow.model.plan import plan_for
from hedgerow.model.soundness import is_sound


def to_snapshot(model: Model) -> Snapshot:
    return Snapshot(
        format=STATE_FORMAT,
        settings=model.plan.settings,
        columns=list(model.names),
        fields={"by_features": model.by_features, **msgspec.json.decode(schema.fields_text(model.plan))},
        state=base64.b64encode(zlib.compress(model.state.data, 1)).decode(),
    )


def from_snapshot(snapshot: Snapshot, limits: Limits) -> Model:
    if not 1 <= snapshot.format <= STATE_FORMAT:
        raise _refusal(f"it has format {snapshot.format}, and this release reads formats up to {STATE_FORMAT}")
    plan, names, unzip = plan_for(snapshot.settings), tuple(snapshot.columns), zlib.decompressobj()
    # Another release may have stored more fields than this one does, but not many times as many.
    most = limits.state_bytes
    most = most if plan.forecasts else min(4 * 8 * plan.state_words(len(names), False), most)
    try:
        data = unzip.decompress(base64.b64decode(snapshot.state, validate=True), most)
    except (binascii.Error, zlib.error, ValueError):
        raise _refusal("its state is damaged") from None
    if not unzip.eof or len(data) % 8 or len(data) < 24:
        raise _refusal("its state is cut short, or larger than its settings and limits.state_bytes allow")
    state = np.frombuffer(data)
    if snapshot.fields is None:  # Format 1, whose third word tells whether the columns are features.
        by_features = bool(state.view(np.int64)[2])
        described = schema.format_1_schema(plan, names, by_features)
    else:
        by_features = snapshot.fields.get("by_features") is True
        described = msgspec.json.encode({"columns": names, "by_features": by_features, "fields": snapshot.fields})
    check_size(plan, len(names), by_features, limits)
    try:
        model = Model.load(plan, described, state)
    except StateError as error:
        raise _refusal(str(error)) from None
    if not is_sound(model, limits):
        raise _refusal("its state holds impossible values")
    return model


def _refusal(why: str) -> InputError:
    return InputError(f"snapshot: cannot be imported, as {why}", "invalid_state")
