"""Fixed limits of size, nesting and patience. docs/limits.md lists them."""

MESSAGE_BYTES = 1_000_000
ATTACHMENT_BYTES = 20_000_000  # of one message, together
CONTEXT_BYTES = 64_000
STATE_BYTES = 256_000
RESULT_BYTES = 1_000_000
RESULT_DEPTH = 64
REPLY_BYTES = 1_000_000
PREAMBLE_BYTES = 500_000  # of an agent's instructions and tools, for a trace to hold them
ARGUMENT_DEPTH = 32
CALLS_PER_REPLY = 128

STRIKES = 5  # replies in a row of which nothing could be used
CUTS = 2  # replies in a row that were cut off at the model's cap
FAILURES = 2  # of one agent in a turn, after which it is given control no more
SENDERS = 8  # that a later turn can still hand back through
PROGRESS_CHARS = 2_000
PROGRESS_BACKLOG = 1_000  # reports that a slow reader has yet to see; older ones are dropped
CODE_STEPS = 1_000  # of one Python agent while it holds control; they cost no budget, so this bounds them
LONGEST_BACKOFF = 8.0
THREADS = 256  # in one process for sync tools, and as many for all other sync code
STORE_THREADS = 16
QUEUED_TURNS = 100  # of one conversation

INTAKE_CHARS = 12_000  # of the user's words that the intake reads in one call
INTAKE_MESSAGE_CHARS = 200  # that each message counts for, beyond its length
INTAKE_CHOICES = 100  # among which it looks for a value that the user described
INTAKE_VALUE_CHARS = 100

THREAD_MESSAGES = 80  # a longer request is rendered afresh
SHOWN_FACTS = 100
SHOWN_MESSAGES = 40  # whose files a briefing may carry, and items of work that is done
SHOWN_ATTACHMENTS = 10

PEER_DEPTH = 8  # of remote calls within remote calls
PEER_VISITS = 5  # of one remote peer while it holds control
PEER_RECORD_BYTES = 250_000  # of the earlier messages that a peer is sent, and as many of facts
PEER_REPORT_BYTES = 1_500_000  # with its events
PEER_REPLY_BYTES = 8_000_000  # of one HTTP response
PEER_CARD_BYTES = 250_000
PEER_CARD_SECONDS = 60  # for which a card is not read again
