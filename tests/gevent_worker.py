"""python -m tests.gevent_worker STORE: requests that overlap, as a gevent worker of gunicorn's or Celery's has them."""

from gevent import monkey

monkey.patch_all()

import asyncio  # noqa: E402
import gc  # noqa: E402
import json  # noqa: E402
import sys  # noqa: E402

import gevent  # noqa: E402
from gevent.event import Event  # noqa: E402

from swarm import Agent, Swarm, call, tool  # noqa: E402
from swarm.calling import blocking  # noqa: E402
from tests.kit import playing  # noqa: E402

REQUESTS = 6
paying = []
all_are_paying = Event()
inner = Swarm([Agent("bank", run=lambda ctx: f"paid {ctx.contract.text}")])


@tool(effect="money")
def pay(who: str):
    paying.append(who)
    if len(paying) == REQUESTS:
        all_are_paying.set()
    assert all_are_paying.wait(30)
    assert asyncio._get_running_loop() is None  # or Django's ORM would refuse to work here
    return inner.run_sync(who).answer


async def reply(request):
    await asyncio.sleep(0.01)
    last = request.messages[-1]
    return "Done." if last.role == "tool" else call("pay", who=request.text.partition("Pay ")[2][:2])


team = Swarm([Agent("desk", tools=[pay])], model=playing(reply), store=sys.argv[1])


def request(name):
    result = team.run_sync(f"Pay {name}.", conversation=name)
    return [result.status, *(fact.value for fact in result.contract.facts)]


jobs = [gevent.spawn(request, f"c{number}") for number in range(REQUESTS)]
outcomes = [job.get() for job in jobs]
del jobs
with gevent.Timeout(30):
    while blocking._loops:  # each is closed when its request is over
        gc.collect()
        gevent.sleep(0.1)
print(json.dumps(outcomes))
