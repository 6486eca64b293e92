import os
import re
import sys

import pytest
from mcp import Client, StdioServerParameters

from simindex.servers.mcp_server import MAX_ANSWER_LENGTH, create_server


@pytest.fixture(scope="module")
def index(create_site):
    return create_site()


async def call_tool(client, name, is_error=False, **arguments):
    result = await client.call_tool(name, arguments)
    [content] = result.content
    assert result.is_error == is_error, content.text
    assert len(content.text) <= MAX_ANSWER_LENGTH
    return content.text


async def test_a_hit_can_be_read_by_its_path_and_line(index):
    async with Client(create_server(index)) as client:
        tools = (await client.list_tools()).tools
        assert {tool.name: tool.annotations.read_only_hint for tool in tools} == dict.fromkeys(
            ["search", "read", "find_similar"], True
        )
        answer = await call_tool(client, "search", query="tonner cartridges", path="print")
        reference = re.search(r"(?m)^\S.*?printers\.md:\d+", answer)[0]
        assert "308\tOpen the 🖨 lid." in await call_tool(client, "read", document=reference)
        assert "printers.md:" in await call_tool(client, "find_similar", document="network.md")
        assert "no document" in await call_tool(client, "read", True, document=str(index.path))
        assert "limit" in await call_tool(client, "search", True, query="a" * 1001)
        assert "limit" in await call_tool(client, "search", True, query="toner", limit=21)


async def test_a_long_document_is_read_whole_in_bounded_parts(index):
    words = [f"w{number}" for number in range(4000)]
    async with Client(create_server(index)) as client:
        with index.writer() as writer:
            writer.upsert([{"id": "long", "text": "\n".join(words)}])
        text, offset = "", 0
        while offset is not None:
            answer = await call_tool(client, "read", document="long", offset=offset)
            text += "".join(re.findall(r"(?m)^\d+\t(.*)", answer))
            offset = int(match[1]) if (match := re.search(r"offset=(\d+)", answer)) else None
    assert text == "".join(words)


async def test_the_command_speaks_over_stdio(index):
    arguments = ["-m", "simindex", "mcp", str(index.path), "--watch", str(index.path.parent)]
    command = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    async with Client(command) as client:
        assert "network.md:6" in await call_tool(client, "search", query="static address")
