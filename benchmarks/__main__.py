"""`python -m benchmarks [TOPIC...]` measures the topics, or all of them, and rewrites their tables in the docs."""

import argparse
from importlib import import_module
from pathlib import Path

from benchmarks.harness import data_folder, publish, section


def main() -> None:
    topics = sorted(file.stem for file in Path(__file__).parent.glob("*.py") if "\ndef run(" in file.read_text())
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"any of: {', '.join(topics)}")
    parser.add_argument("--dry-run", action="store_true", help="print the tables, and leave the docs alone")
    asked = parser.parse_args()
    if unknown := set(asked.topics) - set(topics):
        parser.error(f"no such topic: {', '.join(sorted(unknown))}. There are: {', '.join(topics)}")
    for topic in asked.topics or topics:
        module = import_module(f"benchmarks.{topic}")
        text = section(topic, module.__doc__ or "", module.run(data_folder()))
        print(text)
        if not asked.dry_run:
            publish(topic, text)


if __name__ == "__main__":
    main()
