// Drives AG-UI's own client, which rejects events that are malformed or out of order.
// Usage: node converse.mjs URL THREAD STEPS. It prints what the client holds after each step.
import { HttpAgent } from "@ag-ui/client";

const [url, threadId, steps] = process.argv.slice(2);
const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));

let agent = new HttpAgent({ url, threadId });
const seen = [];
for (const step of JSON.parse(steps)) {
  if (step.reload) agent = new HttpAgent({ url, threadId });
  if (step.say) agent.addMessage({ id: `m${seen.length}`, role: "user", content: step.say });
  const resume = agent.pendingInterrupts.map(({ id }) =>
    step.answer ? { interruptId: id, status: "resolved", payload: step.answer } : { interruptId: id, status: "cancelled" },
  );
  const types = [];
  const { result } = await agent.runAgent({ resume }, { onEvent: ({ event }) => void types.push(event.type) });
  const { messages, state, pendingInterrupts: interrupts } = agent;
  seen.push(structuredClone({ types, result, messages, state, interrupts, warnings }));
}
console.log(JSON.stringify(seen));
