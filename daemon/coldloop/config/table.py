"""What all tables of the config share: strict types, and errors that say how to mend them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo
from pydantic import BeforeValidator as Before
from pydantic_core import ErrorDetails

from coldloop.config.units import quantity, unit_of
from coldloop.errors import InputError
from coldloop.text import did_you_mean, plain


class Table(BaseModel):
    """A validator's ValueError continues the sentence `table.key = value …`."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True, defer_build=True
    )


def _number_of(value: Any, own: str | None, *, difference: bool) -> Any:
    if not isinstance(value, str) or own is None:
        return value
    try:
        return quantity(value, own, "", difference=difference)
    except InputError as error:
        raise ValueError(str(error)) from None


def _with_unit(value: Any, info: ValidationInfo) -> Any:
    """Text with a unit becomes a number in the key's own. Here a `_k` is a difference."""
    return _number_of(value, unit_of(info.field_name or ""), difference=True)


def _a_temperature(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_number_of(each, "K", difference=False) for each in value]
    return _number_of(value, "K", difference=False)


def _in_kelvin(highest_c: float, usual_c: float) -> AfterValidator:
    """A small bare number is taken for °C up to `usual_c`, and for °F above that."""

    def check(value: Any) -> Any:
        values = value if isinstance(value, tuple) else (value,)
        if min(values) < 273.15 and max(values) < 250:
            scale = "C" if max(values) <= usual_c else "F"
            texts = ", ".join(f'"{number:g} deg{scale}"' for number in values)
            mend = f"[{texts}]" if isinstance(value, tuple) else texts
            raise ValueError(f"is below freezing. Did you mean °{scale}? Write {mend}.")
        if min(values) < 273.15:
            raise ValueError('is below freezing. Write a warmer one, such as "20 degC".')
        if max(values) > 273.15 + highest_c:
            raise ValueError(f'is above {highest_c:g} °C. Write a cooler one, such as "40 degC".')
        return value

    return AfterValidator(check)


def _in_order(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"is backwards. Write the lower bound first: {list(bounds[::-1])}.")
    return bounds


def _a_pair(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("is not a range. Write [lowest, highest].")
    return value


def _beside_the_config(path: Path, info: ValidationInfo) -> Path:
    base: Path = (info.context or {}).get("base", Path.cwd())
    return base / path.expanduser()


#: Strict, so that `true` or "30" is not quietly taken for a number. Text with a unit is one.
Number = Annotated[float, Field(strict=True), Before(_with_unit)]
Positive = Annotated[Number, Field(gt=0)]
NotNegative = Annotated[Number, Field(ge=0)]
Range = Annotated[tuple[Number, Number], Before(_a_pair), AfterValidator(_in_order)]
Kelvin = Annotated[Number, Before(_a_temperature), _in_kelvin(100, usual_c=60)]
KelvinRange = Annotated[Range, Before(_a_temperature), _in_kelvin(100, usual_c=60)]
ChipKelvin = Annotated[Number, Before(_a_temperature), _in_kelvin(150, usual_c=125)]
ConfigPath = Annotated[Path, AfterValidator(_beside_the_config)]

T = TypeVar("T", bound=BaseModel)


def parse_table(
    model: type[T], values: Mapping[str, Any], place: str = "", base: Path | None = None
) -> T:
    """Validates `values`, or raises an InputError with a line for each mistake.

    `place` is the table's name in the config, and `base` the folder that paths start from.
    """
    try:
        return model.model_validate(values, context={"base": base or Path.cwd()})
    except ValidationError as error:
        problems = [each for each in error.errors() if each["type"] != "default_factory_not_called"]
        lines = [_describe(model, place, problem) for problem in problems]
        raise InputError("\n".join(dict.fromkeys(lines))) from None


def _describe(model: type[BaseModel], place: str, problem: ErrorDetails) -> str:
    path = problem["loc"]
    key = place + "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in path)
    key = plain(key.lstrip("."), 200)
    if problem["type"] == "extra_forbidden":
        known = _keys_at(model, path[:-1])
        hint = did_you_mean(str(path[-1]), known) or f" The keys here are {', '.join(known)}."
        return f"{key} is not a known key.{hint}"
    if problem["type"] == "missing":
        return f"{key} is missing. Add it."
    if problem["type"] == "value_error":
        complaint = str(problem["ctx"]["error"])
    elif problem["type"] == "finite_number":
        complaint = "is not a finite number. Write one, or leave the key out for its default."
    elif problem["type"] == "model_type":
        complaint = "should be a table of keys."
    else:
        complaint = f"is not valid: {problem['msg'].replace('Input', 'it', 1)}."
    value = problem["input"]
    secret = any(word in key for word in ("password", "token", "key", "url"))
    shown = "" if secret or isinstance(value, dict) else f" = {plain(repr(value), 80)}"
    return f"{key}{shown} {complaint}".lstrip()


def _keys_at(annotation: Any, path: tuple[int | str, ...]) -> list[str]:
    """The keys that the table at `path` accepts, seen through unions, lists and dicts."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return [key for inner in get_args(annotation) for key in _keys_at(inner, path)]
    for depth, name in enumerate(path):
        if name in annotation.model_fields:
            return _keys_at(annotation.model_fields[str(name)].annotation, path[depth + 1 :])
    return list(annotation.model_fields)
