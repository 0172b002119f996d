"""Scores the checker on each set of explanations. `--show` lists every case that it gets wrong."""

import argparse

from benchmarks.explanations import corpus, scenes
from benchmarks.explanations.corpus import share
from coldloop.chat import Reply
from coldloop.claims import Summary
from coldloop.claims.facts import Facts
from coldloop.narration.reply import as_text, doubts_about


def doubts(text: str, facts: Facts) -> list[str]:
    return doubts_about(as_text(Reply(text, 0.0)), facts)


def score(name: str, facts: dict[str, Facts], show: bool) -> None:
    cases = corpus.read(name)
    refused = {case: found for case in cases if (found := doubts(case.true, facts[case.scene]))}
    missed = [case for case in cases if not doubts(case.planted, facts[case.scene])]
    print(f"{name}: {len(cases)} explanations")
    print(f"  true ones refused: {share(len(refused), len(cases))}, target at most 5%")
    for kind in corpus.KINDS:
        # A refusal proves nothing about the planted error if the true version is refused too.
        fair = [case for case in cases if case.kind == kind and case not in refused]
        print(f"  {kind} errors caught: {share(len(set(fair) - set(missed)), len(fair))}")
    if show:
        for case, found in refused.items():
            print(f"REFUSED [{case.scene}] {case.true}\n    {found}")
        for case in missed:
            print(f"MISSED [{case.scene}] {case.kind}: {case.planted}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=corpus.SETS)
    parser.add_argument("--show", action="store_true")
    arguments = parser.parse_args()
    facts = {name: Summary(records).facts() for name, records in scenes.load().items()}
    for name in arguments.sets:
        score(name, facts, arguments.show)


if __name__ == "__main__":
    main()
