// A chat page on assistant-ui. Nothing in it is particular to peer-swarm but the address.
import { HttpAgent } from "@ag-ui/client";
import {
  ActionBarPrimitive as Actions,
  AssistantRuntimeProvider,
  AttachmentPrimitive,
  ComposerPrimitive as Composer,
  CompositeAttachmentAdapter,
  MessagePrimitive as Message,
  SimpleImageAttachmentAdapter,
  SimpleTextAttachmentAdapter,
  ThreadPrimitive as Thread,
} from "@assistant-ui/react";
import { useAgUiRuntime } from "@assistant-ui/react-ag-ui";
import { useEffect } from "react";
import { createRoot } from "react-dom/client";

const isReloaded = "thread" in sessionStorage;
sessionStorage.thread ??= crypto.randomUUID();
const agent = new HttpAgent({ url: "support/ag-ui", threadId: sessionStorage.thread });
const attachments = new CompositeAttachmentAdapter([new SimpleImageAttachmentAdapter(), new SimpleTextAttachmentAdapter()]);
const files = { Attachment: () => <AttachmentPrimitive.Name /> };

function Call({ toolName, argsText, approval, respondToApproval }) {
  const waits = approval && approval.approved === undefined && !approval.resolution;
  return (
    <p>
      <code>{toolName} {argsText}</code>{" "}
      {waits && <button onClick={() => respondToApproval({ approved: true })}>Approve</button>}
      {waits && <button onClick={() => respondToApproval({ approved: false })}>Deny</button>}
    </p>
  );
}

const messages = {
  UserMessage: () => (
    <article className="user">
      <Message.Parts />
      <Message.Attachments components={files} />
      <Actions.Edit>Edit</Actions.Edit>
    </article>
  ),
  EditComposer: () => (
    <Composer.Root>
      <Composer.Input aria-label="Edited message" />
      <Composer.Send>Save</Composer.Send>
    </Composer.Root>
  ),
  AssistantMessage: () => (
    <article>
      <Message.Parts components={{ tools: { Fallback: Call } }} />
      <Actions.Reload>Again</Actions.Reload>
    </article>
  ),
};

function Chat() {
  const runtime = useAgUiRuntime({ agent, adapters: { attachments } });
  // A run with no message asks the server for the thread, and joins what is at work.
  useEffect(() => void (isReloaded && runtime.thread.startRun({ parentId: null })), []);
  return (
    <AssistantRuntimeProvider runtime={runtime}>
      <Thread.Messages components={messages} />
      <Composer.Root>
        <Composer.Input aria-label="Message" placeholder="Refund order 1042, but ask me first." />
        <Composer.Attachments components={files} />
        <Composer.AddAttachment>Attach</Composer.AddAttachment>
        <Composer.Send>Send</Composer.Send>
        <Composer.Cancel>Stop</Composer.Cancel>
      </Composer.Root>
    </AssistantRuntimeProvider>
  );
}

createRoot(document.getElementById("chat")).render(<Chat />);
