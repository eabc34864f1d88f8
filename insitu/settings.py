"""Settings that users type: checked before any work starts, with the key and the cause named."""

import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from insitu.errors import InputError

MAX_SETTINGS_BYTES = 1 << 20


class Settings(BaseModel):
    """Base of every settings class: immutable, finite, and strict about its keys.

    Keys, and the words of a `Literal` choice, may be typed in any letter case.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        return {
            key: value.lower()
            if isinstance(value, str) and _is_choice(cls.model_fields[key].annotation)
            else value
            for key, value in cls.known_keys(values).items()
        }

    @classmethod
    def known_keys(cls, values: Mapping[str, Any], source: str = "") -> dict[str, Any]:
        """The same values under lower-case keys, each of which must be a setting."""
        known, lowered = list(cls.model_fields), with_lower_keys(values)
        for key in lowered:
            if key not in known:
                guess = "".join(f" (is it '{k}'?)" for k in get_close_matches(key, known, n=1))
                problem = f"unknown key '{key}'{guess}; valid keys: {', '.join(known)}"
                raise InputError(f"{source}: {problem}" if source else problem)
        return lowered

    @classmethod
    def checked(cls, values: Mapping[str, Any], source: object = "settings") -> Self:
        """Build the settings, or raise an `InputError` that lists what is wrong with them."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise refusal(error, source) from None


def _is_choice(annotation: Any) -> bool:
    return any(get_origin(kind) is Literal for kind in (annotation, *get_args(annotation)))


def with_lower_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    lowered = {str(key).lower(): value for key, value in values.items()}
    if len(lowered) < len(values):
        raise InputError("a key is given twice, in different letter case")
    return lowered


def refusal(error: ValidationError, source: object) -> InputError:
    """Say what pydantic found, in our words."""
    return InputError(f"{source}: {'; '.join(map(_explain, error.errors()))}")


def _explain(problem: Mapping[str, Any]) -> str:
    key = ".".join(str(part) for part in problem["loc"])
    cause = problem["msg"].removeprefix("Value error, ")
    if problem["type"] not in ("missing", "value_error"):
        cause += f", not {problem['input']!r:.80}"
    return f"{key}: {cause}" if key else cause


def read_toml(path: Path) -> dict[str, Any]:
    """Read a settings file."""
    try:
        if path.stat().st_size > MAX_SETTINGS_BYTES:
            raise InputError(f"{path} is larger than the 1 MiB limit for a settings file")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
