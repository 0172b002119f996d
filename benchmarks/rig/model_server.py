"""A stand-in for an LLM server. A real one could not answer a simulated week in minutes."""

import asyncio
import contextlib
import json
import random
import re


class ModelServer:
    """Answers the compact form with random digits, unless `fault` says how to go wrong."""

    def __init__(self, seed: int) -> None:
        self.fault = ""
        self.answered = 0
        self._random = random.Random(seed)

    async def handle(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            length = re.search(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))
            request = await reader.readexactly(int(length[1]) if length else 0)
            if self.fault == "hang":
                await reader.read()
            elif self.fault != "hang up":
                status = "500 Error" if self.fault == "error" else "200 OK"
                message = {"role": "assistant", "content": self._content(request)}
                choice = {"index": 0, "message": message, "finish_reason": "stop"}
                head = f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\nConnection: close"
                writer.write(f"{head}\r\n\r\n{json.dumps({'choices': [choice]})}".encode())
                await writer.drain()

    def _content(self, request: bytes) -> str:
        if self.fault:
            return '{"set": "\x1b[2J as cold as'
        schema = json.loads(request)["response_format"]["json_schema"]["schema"]

        def digits(wanted: re.Match[str]) -> str:
            count = int(wanted[2] or 1)
            return "".join(str(self._random.randint(0, int(wanted[1]))) for _ in range(count))

        self.answered += 1
        pattern = schema["properties"]["set"]["pattern"].strip("^$")
        return json.dumps({"set": re.sub(r"\[0-(\d)\](?:\{(\d+)\})?", digits, pattern)})
