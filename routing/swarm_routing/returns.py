"""When control may go back to an agent that has held it."""


def may_return(policy: str | int, visits: int, is_sender: bool) -> bool:
    """Whether an agent that held control `visits` times in this turn may get it again.

    The policy is "any", "sender" (only straight back), "never", or the most visits that one agent may have.
    """
    if isinstance(policy, int):
        return visits < policy
    return policy == "any" or visits == 0 or (policy == "sender" and is_sender)
