"""The process that plays episodes on one local core."""

from coldloop.child import Parent
from coldloop.errors import ColdloopError
from coldloop.study.episode import play


def main() -> None:
    parent = Parent()
    while True:
        job = parent.receive()
        try:
            parent.send({"outcome": play(job, lambda share: parent.send({"progress": share}))})
        except ColdloopError as error:
            parent.send({"error": str(error), "exit_status": error.exit_status})


if __name__ == "__main__":
    main()
