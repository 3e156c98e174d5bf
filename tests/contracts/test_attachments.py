"""Files as people save them."""

import pytest

from swarm import Agent, Attachment, Swarm, SwarmError, call, tool
from swarm.testing import ScriptedModel

TEXTS = ["Kunde;Betrag\r\nJürgen Größe;12 €\r\n", "café", "It’s £5", "José,São Paulo\nFrançois,Besançon"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", TEXTS)
def test_a_text_file_is_read_in_the_encodings_that_windows_saves(text, encoding):
    assert Attachment(text.encode(encoding), "text/csv").in_utf8().data.decode("utf-8-sig") == text


def test_another_encoding_is_named_in_the_type():
    data = "Клиент;Сумма\r\nИван Петров;12\r\n".encode("cp1251")
    assert Attachment(data, "text/csv; charset=cp1251").in_utf8().data == data.decode("cp1251").encode()
    with pytest.raises(SwarmError, match="charset="):
        Attachment(b"\x81\x8d\x90", "text/csv").in_utf8()


async def test_files_of_a_message_and_of_a_tool_reach_the_model_and_the_store_as_utf8(tmp_path):
    file = Attachment("Größe".encode("cp1252"), "text/plain", b"re\xe7u.txt".decode(errors="surrogateescape"))

    @tool(read_only=True)
    def export() -> Attachment:
        return file

    model = ScriptedModel([call("export"), "Read."])
    await Swarm([Agent("a", tools=[export])], model=model, store=tmp_path / "runs.db").run("Hi", attachments=[file])
    shown = [each for message in model.requests[1].messages for each in message.attachments]
    assert [(each.name, each.data.decode()) for each in shown] == [("re?u.txt", "Größe")] * 2
