"""Routing by example requests, with no model call. It needs the extra `local`.

python examples/router.py "I can't sign in"
"""

import sys

from swarm import Agent, EmbeddingRouter, Swarm

EXAMPLES = {
    "accounts": ["I forgot my password", "My login does not work", "Change my email address"],
    "billing": ["I was charged twice", "Send me my invoice", "My card was declined"],
}

team = Swarm(
    [
        Agent("front", router=EmbeddingRouter(EXAMPLES)),
        Agent("accounts", run=lambda ctx: "I have opened a ticket about your account."),
        Agent("billing", run=lambda ctx: "I have opened a ticket about your bill."),
    ],
    routes={"front": ["accounts", "billing"]},
)

if __name__ == "__main__":
    for text in sys.argv[1:] or ["I can't sign in", "Why did you bill me two times?", "Do penguins have knees?"]:
        result = team.run_sync(text)
        print(f"{text}\n  {result.path[-1]} ({result.status}): {result.answer}")
