"""Teams of LLM agents that hand control to each other under typed contracts and one run budget."""

from swarm.core.events import Pending, Write
from swarm.core.messages import Call, CallResult, Message, Reply, Request, ToolSpec
from swarm.core.roster import Fresh
from swarm.definitions.agent import Agent
from swarm.definitions.context import Context
from swarm.definitions.downstream import Downstream
from swarm.definitions.guards import Deny, Guards, Retry
from swarm.definitions.join import Join, Veto
from swarm.definitions.model import Model
from swarm.definitions.moves import ask, call, delegate, finish, note, transfer
from swarm.definitions.remote import Remote
from swarm.definitions.tools import Tool, tool
from swarm.errors import ModelError, RunBusy, StoreError, ToolError
from swarm.models import model
from swarm.models.anthropic import AnthropicModel
from swarm.models.openai import OpenAIModel
from swarm.records.run import Result, Trace
from swarm.sessions.records import Conversation
from swarm.team import Swarm
from swarm_budgets import Allowance, Budget, Cap, Price, Spent, SwarmError, Usage
from swarm_contracts import Attachment, Claim, Constraint, Contract, Fact, Status, confirmed, no_work_left
from swarm_routing import Choice, EmbeddingRouter, Router, RuleRouter, chain, ring, star

__all__ = [
    "Agent", "Allowance",
    "AnthropicModel", "Attachment", "Budget", "Call", "CallResult", "Cap", "Choice", "Claim", "Constraint",
    "Context", "Contract", "Conversation", "Deny",
    "Downstream", "EmbeddingRouter", "Fact", "Fresh", "Guards", "Join", "Message", "Model",
    "ModelError", "OpenAIModel", "Pending", "Price", "Remote", "Reply", "Request", "Result", "Retry",
    "Router", "RuleRouter", "RunBusy",
    "Spent", "Status", "StoreError", "Swarm", "SwarmError", "Tool", "ToolError", "ToolSpec", "Trace", "Usage", "Veto",
    "Write", "ask", "call", "chain", "confirmed", "delegate", "finish", "model", "no_work_left", "note", "ring", "star",
    "tool", "transfer",
]  # fmt: skip
