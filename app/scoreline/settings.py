"""Settings, each read from the environment variable SCORELINE_<NAME>."""

import difflib
import os
import re
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    SecretStr,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticUseDefault

from scoreline.errors import InputError, Loc, TooLargeError, printable

PREFIX = "SCORELINE_"
MIB = 2**20
# Kubernetes describes each service to every pod, in variables that start with the service's name. For one
# named scoreline-a they are SCORELINE_A_PORT=tcp://..., SCORELINE_A_SERVICE_HOST, SCORELINE_A_PORT_80_TCP...
_SERVICE_LINK = re.compile(r"(tcp|udp|sctp)://")
_SERVICE_DETAIL = re.compile(r"_(SERVICE_(HOST|PORT)|PORT_\d+_(TCP|UDP|SCTP))(_|$)")


def _read_size(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # ByteSize alone would ignore whatever follows the unit, and so read "1,5GB" as one byte.
    if not re.fullmatch(r"\d+(\.\d+)? ?([KMGT]i?B|B)?", value.strip(), re.IGNORECASE):
        raise ValueError("Write a number of bytes, or a size like 512MiB or 2GB")
    return int(TypeAdapter(ByteSize).validate_python(value))


Size = Annotated[int, BeforeValidator(_read_size)]


def _limit(default: int, description: str) -> Any:
    return Field(default, gt=0, description=description)


def _seconds(default: float, description: str) -> Any:
    return Field(default, gt=0, le=86400, description=description)


class Limits(BaseModel):
    """How much one request may ask for."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    max_body_bytes: Size = _limit(256 * MIB, "bytes in a body as sent")
    max_decompressed_bytes: Size = _limit(512 * MIB, "bytes in a body after gzip")
    max_parquet_bytes: Size = _limit(1024 * MIB, "bytes of a Parquet, Arrow or Excel file once decoded")
    max_depth: int = Field(16, gt=0, le=200, description="levels of nesting in JSON")
    max_json_values: int = _limit(2_000_000, "JSON values outside the columns")
    max_rows: int = _limit(10_000_000, "rows, before `count`")
    max_cells: int = _limit(100_000_000, "values in all columns together")
    max_classes: int = _limit(10_000, "classes")
    max_slices: int = _limit(10_000, "slices")
    max_models: int = _limit(20, "models")
    max_checks: int = _limit(100, "checks or constraints")
    max_label_length: int = _limit(1_000, "characters in a label or a name")
    max_bootstrap: int = _limit(100_000, "resamples")
    max_answer_values: int = _limit(20_000_000, "numbers in an answer")

    @model_validator(mode="before")
    @classmethod
    def _from_the_environment(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A value that is not given comes from its variable, whose name may be in either case."""
        variables = (name for name in os.environ if name.upper().startswith(PREFIX))
        found = {name[len(PREFIX) :].lower(): os.environ[name] for name in variables}
        return {name: value for name, value in found.items() if name in cls.model_fields} | given

    def check(self, name: str, amount: float, loc: Loc, advice: str = "") -> None:
        """Refuses an amount over the named limit."""
        limit = getattr(self, name)
        if amount > limit:
            message = (
                f"Too many {Limits.model_fields[name].description}: at least {int(amount)}, "
                f"and {PREFIX}{name.upper()} allows {limit}. {advice}"
            )
            error = TooLargeError if name.endswith("_bytes") else InputError
            raise error(loc, message.strip(), "limit_exceeded")


def _split_commas(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _unless_service_link(value: Any) -> Any:
    if isinstance(value, str) and _SERVICE_LINK.match(value):
        raise PydanticUseDefault
    return value


Origin = Annotated[str, StringConstraints(pattern=r"^(\*|https?://[^/\s]+)$")]


class Settings(Limits):
    """The limits, and how the server runs."""

    host: str = Field("127.0.0.1", min_length=1, description="address to listen on")
    port: Annotated[int, BeforeValidator(_unless_service_link)] = Field(
        8000, ge=0, le=65535, description="port to listen on"
    )
    workers: int = Field(1, ge=1, le=256, description="server processes")
    root_path: str = Field(
        "",
        pattern=r"^(/[A-Za-z0-9._~-]+)*/?$",
        description="path prefix, whether or not a proxy strips it",
        examples=["/scoring"],
    )
    api_key: SecretStr | None = Field(
        None, min_length=1, description="key that guards every route that computes"
    )
    cors_origins: Annotated[list[Origin], BeforeValidator(_split_commas)] = Field(
        [],
        description="origins that browsers may call from, with commas between",
        examples=["https://a.example,https://b.example"],
    )
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = Field(
        "info", description="`info` logs each request; `warning` and `error` do not"
    )
    max_concurrent: int = _limit(2, "workers of each server process, for large requests")
    max_queue: int = Field(128, ge=0, description="requests waiting for their turn")
    max_bytes_in_flight: Size = _limit(
        1024 * MIB, "bytes of bodies and unsent answers in each server process"
    )
    max_memory_bytes: Size | None = Field(
        None,
        gt=0,
        description="bytes for all requests and unsent answers; unset, it follows the container",
    )
    max_seconds: float = _seconds(300, "seconds that one request may compute")
    queue_timeout: float = _seconds(5, "seconds that a request waits for its turn")
    stall_timeout: float = _seconds(15, "seconds that headers may take, or a body or an answer stand still")
    upload_timeout: float = _seconds(300, "seconds that sending a whole body or answer may take")
    drain_seconds: int = Field(2, ge=0, le=86400, description="seconds from SIGTERM until the port closes")
    shutdown_timeout: int = _seconds(20, "seconds that running requests get once the port has closed")

    @field_validator("*", mode="before")
    @classmethod
    def _trim(cls, value: object) -> object:
        """A value that comes from a file, as a secret does, ends with a newline."""
        return value.strip() if isinstance(value, str) else value

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        if key and re.search(r"[\x00-\x08\n-\x1f\x7f]", key.get_secret_value()):
            raise ValueError("It holds a line break or a control character, which no client can send")
        return key

    @model_validator(mode="after")
    def _one_body_fits(self) -> "Settings":
        if self.max_bytes_in_flight < self.max_body_bytes:
            raise ValueError(f"{PREFIX}MAX_BYTES_IN_FLIGHT must be at least {PREFIX}MAX_BODY_BYTES")
        return self


class SettingsError(Exception):
    """The environment holds a setting that cannot be used."""


def load_settings() -> Settings:
    _refuse_misspelt_names()
    try:
        return Settings()
    except ValidationError as error:
        raise SettingsError("; ".join(map(_explain, error.errors()))) from None


def _explain(cause: ErrorDetails) -> str:
    # Values stay out of the message: one of them is the API key.
    problem = cause["msg"].removeprefix("Value error, ")
    if not cause["loc"]:
        return problem
    name = str(cause["loc"][0])
    if cause["input"] == "":
        problem = "It is empty. Give it a value, or unset it"
    elif examples := Settings.model_fields[name].examples:
        problem = f"Write it like {examples[0]}"
    return f"{PREFIX}{name.upper()}: {problem}"


def _refuse_misspelt_names() -> None:
    # Only names close to a setting are refused. A caller's own, such as SCORELINE_URL, may share the prefix.
    known = [name.upper() for name in Settings.model_fields]
    for variable, value in os.environ.items():
        if _SERVICE_LINK.match(value) or _SERVICE_DETAIL.search(variable):
            continue
        name = variable.upper().removeprefix(PREFIX)
        if variable.upper().startswith(PREFIX) and name not in known:
            for meant in difflib.get_close_matches(name, known, 1, 0.75):
                raise SettingsError(f"{printable(variable)} is not a setting. Did you mean {PREFIX}{meant}?")
