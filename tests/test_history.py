import pytest
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

from swarm import SwarmError
from tests.kit import scripted, shown

PNG = "data:image/png;base64,cG5n"
LOOK = {"name": "look", "arguments": '{"order": 7}'}
CHAT_USER = {
    "role": "user",
    "content": [{"type": "text", "text": "Where?"}, {"type": "image_url", "image_url": {"url": PNG}}],
}
FORMS = {
    "chat": [
        {"role": "system", "content": "Old prompt."},
        CHAT_USER,
        ChatCompletionMessage(role="assistant", tool_calls=[{"id": "c", "type": "function", "function": LOOK}]),
        {"role": "tool", "tool_call_id": "c", "content": "shipped", "timestamp": 5},
        ChatCompletionMessage(role="assistant", content="On its way."),
    ],
    "chat with functions": [
        CHAT_USER,
        {"role": "assistant", "content": None, "function_call": LOOK},
        {"role": "function", "name": "look", "content": "shipped"},
        {"role": "assistant", "content": None, "refusal": "On its way."},
    ],
    "responses": [
        {
            "role": "user",
            "content": [{"type": "input_text", "text": "Where?"}, {"type": "input_image", "image_url": PNG}],
        },
        {"type": "reasoning", "id": "r", "summary": []},
        ResponseFunctionToolCall(type="function_call", call_id="c", **LOOK),
        {"type": "function_call_output", "call_id": "c", "output": [{"type": "input_text", "text": "shipped"}]},
        ResponseOutputMessage(
            id="m",
            type="message",
            role="assistant",
            status="completed",
            content=[ResponseOutputText(type="output_text", text="On its way.", annotations=[])],
        ),
    ],
    "responses with mcp": [
        CHAT_USER,
        {"type": "mcp_call", "id": "c", "server_label": "shop", "output": "shipped", **LOOK},
        {"role": "assistant", "content": "On its way."},
    ],
    "anthropic": [
        {
            "role": "user",
            "content": [
                {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "cG5n"}},
                {"type": "text", "text": "Where?"},
            ],
        },
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "look", "input": {"order": 7}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "shipped"}]},
        {
            "role": "assistant",
            "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "On its way."}],
        },
    ],
}


def contract(*history):
    return scripted(["Friday."]).run_sync("When?", history=history).contract


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_conversation(form):
    read = contract(*FORMS[form])
    said = [(each.agent, each.text, [file.data for file in each.attachments]) for each in read.messages]
    assert said[:3] == [(None, "Where?", [b"png"]), ("a", "On its way.", []), (None, "When?", [])]
    assert [(fact.name, fact.scope, fact.value) for fact in read.facts] == [("look", {"order": 7}, "shipped")]


def test_call_without_a_result_is_shown_as_such():
    team = scripted(["Friday."])
    result = team.run_sync("When?", history=[{"type": "function_call", "call_id": "c", **LOOK}])
    assert (result.contract.fact("look"), "whether it ran is not known" in shown(team, "a")) == (None, True)


def test_results_that_are_data_files_or_hosted_calls_are_kept():
    pdf = {"type": "input_file", "filename": "bill.pdf", "file_data": "cGRm"}
    read = contract(
        {"role": "tool", "name": "rows", "content": [{"id": 1, "type": "boot"}]},
        {"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "select 1"},
        {"type": "custom_tool_call_output", "call_id": "c", "output": [pdf]},
        {"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "boots"}},
    )
    assert (read.value("rows"), read.fact("sql").scope) == ('[{"id":1,"type":"boot"}]', {"input": "select 1"})
    assert (read.messages[0].attachments[0].media_type, "boots" in read.value("web_search")) == (
        "application/pdf",
        True,
    )


@pytest.mark.parametrize(
    ("entry", "named"),
    [
        ({"role": "user", "parts": [{"text": "Hi."}]}, "Gemini"),
        ({"type": "human", "content": "Hi."}, "LangChain"),
        ({"role": "user", "content": "See.", "images": ["cG5n"]}, "Ollama"),
        ({"role": "user", "message": "Hi."}, "'message' but no 'content'"),
        ({"role": "assistant", "content": [{"toolUse": {}}]}, "'toolUse'"),
        ({"role": "user", "content": [{"type": "input_audio", "input_audio": {}}]}, "'input_audio'"),
        ({"role": "user", "content": [{"type": "file", "file": {"file_id": "f"}}]}, "links to a file"),
        (
            {"role": "user", "content": [{"type": "input_image", "image_url": "data:image/bmp;base64,cG5n"}]},
            "image/bmp",
        ),
        ({"type": "item_reference", "id": "m"}, "'item_reference'"),
        (("user", "Hi."), "not a message"),
    ],
)
def test_what_cannot_be_read_whole_is_refused_by_name(entry, named):
    with pytest.raises(SwarmError, match=rf"history\[1\]: .*{named}.*Responses"):
        contract(CHAT_USER, entry)
