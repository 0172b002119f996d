"""The process that writes background accounts: importing openai would stall the loop's own."""

import asyncio
import os

from coldloop.chat import Client
from coldloop.child import Parent
from coldloop.claims import Summary
from coldloop.errors import InputError
from coldloop.narration.author import write


def main() -> None:
    parent = Parent()
    os.nice(10)
    while True:
        llm, explain, record = parent.receive()
        try:
            writing = write(Client(llm), Summary([record]), explain.detail, explain.retries)
        except InputError as error:
            parent.send([("exchange", f"No account of tick {record.tick}: {error}", {})])
        else:
            parent.send(asyncio.run(writing)[1])


if __name__ == "__main__":
    main()
