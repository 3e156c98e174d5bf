from copy import deepcopy

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from swarm.core.state import user_state

KEYS = st.sampled_from("abc")
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0, "", "x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
STATES = st.dictionaries(KEYS, VALUES)


def exactly(value):
    return msgspec.json.encode(value, order="sorted")


@settings(derandomize=True, deadline=None, max_examples=400)
@given(STATES, STATES)
def test_difference_turns_one_state_into_the_other_and_alters_neither(old, new):
    before = deepcopy(old)
    change = user_state.difference(old, new)
    stored = msgspec.json.decode(msgspec.json.encode(change), type=type(change))
    assert exactly(user_state.changed(old, stored)) == exactly(new)
    assert exactly(old) == exactly(before)
