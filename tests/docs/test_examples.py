import json
import os
import subprocess
import sys

import httpx2
import pytest

from swarm import call, transfer
from tests.adapters.frameworks import play
from tests.kit import ROOT, forbids, free_port, listening, wait_for
from tests.servers.processes import started
from tests.servers.provider import KEY, NO_RULES, Turn

EXAMPLES = ROOT / "examples"
PRINTED = {
    "adopted.py": """
        bank: refunded $100 for order 1046
        completed: I refunded $100, and sent no email.
        triage → refunds → notifications in 7 calls
    """,
    "support.py": """
        bank: refunded $39.90 for order 1042
        completed: I refunded $39.90, and sent no email.
        triage → refunds → notifications
    """,
    "router.py": """
        I can't sign in
          accounts (completed): I have opened a ticket about your account.
        Why did you bill me two times?
          billing (completed): I have opened a ticket about your bill.
        Do penguins have knees?
          front (waiting): I am not sure who can best help with that. Could you tell me more?
          I can pass you to: accounts, billing.
    """,
    "policy_and_fraud.py": "policy says refund (rejected) fraud says hold The decision is: hold.",
    "approval.py": """
        waiting: Waiting for approval a1: issue_refund({"order_id":"1046","amount":310})
        bank: refunded $310 for order 1046
        completed: I have refunded $310.
    """,
    "limits.py": """
        shop: sent the rain coat, and charged $15
        completed: The rain coat is on its way, for $15 more.
    """,
    "misrouted.py": """
        triage → orders → billing: Your invoice is paid in full.
        triage → orders → shipping: It should clear customs on Friday.
    """,
    "research.py": """
        The writer is shown 15 summaries and 0 raw pages.
        completed: Report(title='Kettles', sources=15)
    """,
    "recovery.py": """
        bank: refunded order 1042
        failed: refunds → notifications → refunds
        completed: refunds → notifications → refunds → notifications
        Your refund is on its way.
    """,
    "mcp_tools.py": "The scripted model asked twice. Tickets: ['Printer is jammed']",
}


@pytest.mark.parametrize("name", sorted(file.name for file in EXAMPLES.glob("*.py") if file.name != "web.py"))
def test_example_runs_as_it_is(name, tmp_path):
    printed = subprocess.check_output([sys.executable, EXAMPLES / name], cwd=tmp_path, text=True)
    assert printed.split() == PRINTED[name].split()


def test_adopted_example_reads_and_keeps_the_users_rules_through_the_real_sdks(server, tmp_path):
    rules = [
        *json.loads(forbids("Don't email me", "send_email"))["rules_out"],
        *json.loads(forbids("refund at most $100", "issue_refund", "at_most", "amount", "100"))["rules_out"],
    ]
    refunds = [call("issue_refund", order_id="1046", amount=amount) for amount in (310, 100)]
    script = {
        "triage": [call("find_order", order_id="1046"), transfer("refunds", "Wants a refund")],
        "refunds": [*refunds, transfer("notifications", "Refunded")],
        "notifications": [call("send_email", body="Refunded."), "I refunded $100."],
    }
    play(server, script, Turn(json.dumps(json.loads(NO_RULES.text) | {"rules_out": rules})))
    environment = os.environ | {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": KEY}
    command = [sys.executable, EXAMPLES / "adopted.py", "gpt-5.4"]
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert printed.startswith("bank: refunded $100 for order 1046\n") and "mail:" not in printed.replace("email", "")
    assert f"triage → refunds → notifications in {len(server.bodies)} calls" in printed


def test_web_example_serves_its_users_and_nobody_else(tmp_path):
    with started([sys.executable, EXAMPLES / "web.py", port := free_port()], cwd=tmp_path):
        wait_for(lambda: listening(port))
        url = f"http://127.0.0.1:{port}/support/ag-ui"
        asked = {
            "threadId": "t",
            "runId": "r",
            "messages": [{"id": "m", "role": "user", "content": "Where is order 1044?"}],
        }
        stream = httpx2.post(url, json=asked, headers={"authorization": "Bearer ada-demo"}, timeout=60).text
        assert httpx2.post(url, json=asked).status_code == 401
    result = json.loads(stream.split("data: ")[-1])["result"]
    assert (result["status"], "backpack" in result["answer"]) == ("completed", True)
