"""The process that writes background accounts: importing openai would stall the loop's own."""

import asyncio
import os

from coldloop.chat import Client
from coldloop.child import Parent
from coldloop.tools.narration.author import write
from coldloop.tools.narration.background import Written
from coldloop.tools.narration.facts import facts_of_tick


def main() -> None:
    with Parent() as parent:
        os.nice(10)
        for request in parent:
            detail, retries = request.explain.detail, request.explain.retries
            facts = facts_of_tick(request.record, detail, request.unit)
            _, entries = asyncio.run(write(Client(request.llm), facts, detail, retries))
            parent.send(Written(entries))


if __name__ == "__main__":
    main()
