// Drives CopilotKit's core as its chat does. Usage: node copilot.mjs URL STEPS. It prints the messages after each step.
import { HttpAgent } from "@ag-ui/client";
import { CopilotKitCore } from "@copilotkit/core";

const [url, steps] = process.argv.slice(2);
const agent = new HttpAgent({ url, threadId: "t" });
const approval = { name: "refund", type: "human-in-the-loop", handler: async () => ({ approved: true }) };
const core = new CopilotKitCore({ agents__unsafe_dev_only: { default: agent }, tools: [approval] });
const seen = [];
for (const step of JSON.parse(steps)) {
  if (step.say) agent.addMessage({ id: `m${seen.length}`, role: "user", content: step.say });
  if (step.again) agent.setMessages(agent.messages.slice(0, agent.messages.findLastIndex((each) => each.role === "user") + 1));
  const stop = step.stop && agent.subscribe({ onStateSnapshotEvent: () => void core.stopAgent({ agent }) });
  await core.runAgent({ agent });
  stop?.unsubscribe();
  seen.push(agent.messages.filter((each) => each.role !== "tool" && each.content).map((each) => each.content));
}
console.log(JSON.stringify(seen));
