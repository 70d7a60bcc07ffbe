"""Reads the forms of expressions from the folder `forms`.

A file has sections such as `[text]`, named for the kind that their forms give. Forms are parted by lines and by ` ; `.
In a form, `$text` stands for an expression of that kind, `$T` for one of any kind (the same throughout the form), `$1`
for the first of these again, and any other `$name` for one of the words of that section of words.txt. A form of the
section `[T]` gives any kind. Two marks may come first:

    !   It can fail. Which rows reach it depends on the plan, so it goes inside try() unless every row must reach it.
    ?   It tells equal values apart, as 0.0 and -0.0, or makes values that later steps could not take. It is used only
        where no row is merged with another.
"""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Form:
    text: str
    can_fail: bool
    row_wise_only: bool


def read(name: str) -> dict[str, list[Form]]:
    sections: dict[str, list[Form]] = {}
    forms: list[Form] = []
    for line in (Path(__file__).parent / "forms" / f"{name}.txt").read_text(encoding="utf-8").splitlines():
        if line[:1] + line[-1:] == "[]" and line[1:-1].isalpha():
            forms = sections.setdefault(line[1:-1], [])
        elif line and not line.startswith("#"):
            for form in line.split(" ; "):
                text = form.lstrip("!?")
                marks = form.removesuffix(text)
                forms.append(Form(text, "!" in marks, "?" in marks))
    return sections


SCALARS = read("scalars")
AGGREGATES = read("aggregates")
WORDS = read("words")
