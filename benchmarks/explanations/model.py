"""How often a real model's account passes the check. It needs a running server."""

import argparse
import asyncio
import re

from benchmarks.explanations import corpus, scenes
from coldloop.chat import Client, LlmSettings
from coldloop.claims import Summary
from coldloop.narration.author import LENGTHS, write


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base_url")
    parser.add_argument("model")
    parser.add_argument("--detail", nargs="+", choices=LENGTHS, default=list(LENGTHS))
    parser.add_argument("--show", action="store_true", help="print each reply and its doubts")
    parser.add_argument("--scenes", type=int, help="use only the last so many")
    arguments = parser.parse_args()
    client = Client(LlmSettings(base_url=arguments.base_url, model=arguments.model, timeout_s=600))
    chosen = list(scenes.load().items())[-(arguments.scenes or 0) :]
    summaries = {name: Summary(records) for name, records in chosen}
    for detail in arguments.detail:
        at_once = in_the_end = sentences = copied = 0
        for name, summary in summaries.items():
            result, entries = asyncio.run(write(client, summary, detail, retries=1))
            exchanges = [facts for kind, _, facts in entries if kind == "exchange"]
            if "error" in exchanges[-1]:
                raise SystemExit(exchanges[-1]["error"])
            at_once += not exchanges[0]["doubts"]
            in_the_end += result.by_model
            if result.by_model:
                said = re.findall(r"\S.*?\.(?=\s|$)", exchanges[-1]["reply"])
                sentences += len(said)
                copied += sum(each in exchanges[-1]["prompt"][1]["content"] for each in said)
            for exchange in exchanges * arguments.show:
                print(f"[{name}] {exchange['reply']!r}\n    {exchange['doubts'] or 'passed'}")
        first, last = (corpus.share(n, len(summaries)) for n in (at_once, in_the_end))
        print(f"{detail}: {first} passed at once, {last} within one retry")
        print(f"  of the sentences shown, {corpus.share(copied, sentences)} copy the prompt")


if __name__ == "__main__":
    main()
