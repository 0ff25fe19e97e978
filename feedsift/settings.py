"""Settings. A flag wins over a `FEEDSIFT_*` variable, which wins over the TOML file."""

import os
import re
import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

from platformdirs import user_cache_path, user_state_path
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
)
from pydantic_settings import (
    BaseSettings,
    NoDecode,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from .errors import FeedsiftError

MODEL_NAME = r"^[a-z0-9][a-z0-9-]{0,63}$"
_WEEK_SECONDS = 7 * 86_400
Probability = Annotated[float, Field(ge=0, le=1)]

Names = Annotated[list[str], NoDecode]
Token = Annotated[SecretStr, Field(min_length=16)]


class Thresholds(BaseModel):
    """The risks at which a post is queued or flagged. An unset one keeps the general value."""

    model_config = ConfigDict(extra="forbid")

    review: Probability | None = None
    flag: Probability | None = None


class Rule(BaseModel):
    """docs/rules.md describes these."""

    model_config = ConfigDict(extra="forbid")

    name: str = Field(pattern=r"^\w[\w .-]{0,63}$")
    when: str
    action: Literal["allow", "review", "flag"]
    label: Literal["satire", "false_connection", "imposter", "manipulated", "misleading"] | None = (
        None
    )


def _check_rules(given: object, check: ValidatorFunctionWrapHandler) -> object:
    """Calls a bad rule by its name, where pydantic would give its number."""
    for rule in given if isinstance(given, list) else ():
        try:
            Rule.model_validate(rule)
        except ValidationError as error:
            name = rule.get("name", "with no name") if isinstance(rule, dict) else rule
            raise FeedsiftError(f"bad rule `{name}`: {describe_invalid(error)}") from None
    rules = check(given)
    for name, count in Counter(rule.name for rule in rules).most_common(1):
        if count > 1:
            raise FeedsiftError(f"bad rule `{name}`: another has the same name")
    return rules


RuleList = Annotated[list[Rule], WrapValidator(_check_rules)]


class Settings(BaseSettings):
    """docs/settings.md describes each field."""

    model_config = SettingsConfigDict(env_prefix="FEEDSIFT_", env_ignore_empty=True)

    kafka: str = "localhost:9092"
    redis: str = Field("redis://localhost:6379", repr=False)
    triton: str = "http://localhost:8000"

    kafka_security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    kafka_sasl_mechanism: Literal[
        "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"
    ] = "PLAIN"
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_oauth_token_url: str | None = None
    kafka_oauth_scope: str | None = None
    kafka_oauth_extensions: dict[str, str] = {}
    kafka_oauth_token_file: FilePath | None = None
    kafka_ca_file: FilePath | None = None
    kafka_cert_file: FilePath | None = None
    kafka_key_file: FilePath | None = None
    kafka_idle_seconds: float = Field(0, ge=0, le=1)
    kafka_fetch_wait_seconds: float = Field(0.25, ge=0.001, le=0.5)
    triton_ca_file: FilePath | None = None
    schema_registry: str | None = Field(None, repr=False)
    schema_registry_ca_file: FilePath | None = None

    fields: dict[str, str] = {}
    encoding: str | None = None

    posts_topic: str = "posts"
    verdicts_topic: str = "verdicts"
    dead_topic: str = "posts.dead"
    reviews_topic: str = "reviews"
    banks_topic: str = "banks"
    group: str = "feedsift"
    partitions: int = Field(12, ge=1)
    redis_prefix: str = "feedsift"
    ttl_seconds: int = Field(_WEEK_SECONDS, ge=1)
    allowed_ttl_seconds: int = Field(86_400, ge=1)
    posts_retention_seconds: int | None = Field(None, ge=1)

    model: str = Field("default", pattern=MODEL_NAME)
    shadow: str | None = Field(None, pattern=MODEL_NAME)
    matcher: str | None = Field("matcher", pattern=MODEL_NAME)
    engine: Literal["triton", "local"] = "triton"
    precision: Literal["auto", "f32", "bf16"] = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    feature_cache_mb: float = Field(64, ge=0)
    cache_dir: Path = Field(default_factory=lambda: user_cache_path("feedsift"))
    model_repo: Path | None = None

    review_threshold: Probability | None = None
    flag_threshold: Probability | None = None
    subreddit_thresholds: dict[str, Thresholds] = {}

    rules: RuleList = []
    # `act` checks these, since each kind of target has fields of its own.
    targets: dict[str, dict[str, Any]] = Field({}, repr=False)

    exactly_once: bool = False
    health_port: int | None = Field(None, ge=1, le=65535)
    health_host: str = "127.0.0.1"

    batch_size: int = Field(32, ge=1, le=64)
    max_in_flight: int = Field(512, ge=1)
    max_in_flight_bytes: int = Field(32 * 2**20, ge=1)
    max_parked_posts: int = Field(12_000, ge=0)
    drain_seconds: float = Field(25, ge=0)
    session_seconds: float = Field(20, ge=3)
    connect_seconds: float = Field(10, ge=1, le=500)

    image_deadline_seconds: float = Field(10, gt=0)
    image_attempts: int = Field(3, ge=1)
    image_max_bytes: int = Field(16 * 2**20, ge=1)
    image_host_connections: int = Field(128, ge=1)
    image_allowed_hosts: Names = []

    console_readers: dict[str, Token] = {}
    console_moderators: dict[str, Token] = {}
    console_hosts: Names = []

    state_dir: Path = Field(default_factory=lambda: user_state_path("feedsift"))
    poll_seconds: float = Field(5, gt=0)
    lemmy_url: str = "https://lemmy.world"
    bluesky_url: str = "wss://jetstream1.us-east.bsky.network/subscribe"
    reddit_client_id: str | None = None
    reddit_client_secret: SecretStr | None = None
    reddit_username: str | None = Field(None, pattern=r"^(/?u/)?[\w-]{3,20}$")
    reddit_user_agent: str | None = None
    reddit_api_url: str = "https://oauth.reddit.com"
    reddit_token_url: str = "https://www.reddit.com/api/v1/access_token"

    @field_validator("image_allowed_hosts", "console_hosts", mode="before")
    @classmethod
    def _split_hosts(cls, value: object) -> object:
        return re.findall(r'[^\s,"\[\]]+', value) if isinstance(value, str) else value

    @field_validator("matcher")
    @classmethod
    def _read_none(cls, name: str | None) -> str | None:
        return None if name == "none" else name

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError("there is no such encoding") from None
        return name

    @property
    def posts_retention(self) -> int:
        """Seconds. Lowering `ttl_seconds` to save Redis's memory must not drop unread posts."""
        return self.posts_retention_seconds or max(self.ttl_seconds, _WEEK_SECONDS)

    @property
    def repository(self) -> Path:
        return (self.model_repo or self.cache_dir / "model_repo").resolve()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, env_settings, TomlConfigSettingsSource(settings_cls, config_file())


def config_file() -> Path:
    named = os.environ.get("FEEDSIFT_CONFIG")
    if named and not Path(named).is_file():
        raise FeedsiftError(f"FEEDSIFT_CONFIG names {named}, which is not a file")
    return Path(named or "feedsift.toml")


def read_rules(path: Path) -> list[Rule]:
    try:
        return TypeAdapter(RuleList).validate_python(
            tomllib.loads(path.read_text("utf-8-sig"))["rules"]
        )
    except (ValueError, KeyError) as error:
        raise FeedsiftError(f"{path} has no `[[rules]]` that can be read: {error}") from None


def load_settings(**flags: Any) -> Settings:
    """Reads the settings. A flag that is None counts as not given."""
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        raise FeedsiftError(f"bad setting {describe_invalid(error)}") from None
    except (SettingsError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise FeedsiftError(f"the settings cannot be read: {error}") from None


def describe_invalid(error: ValidationError) -> str:
    """Names the invalid fields, and leaves out their values, which may be secrets."""
    return "; ".join(f"`{'.'.join(map(str, e['loc']))}`: {e['msg']}" for e in error.errors())


def without_secrets(address: str) -> str:
    return re.sub(r"(^|//).*@", r"\1", address).partition("?")[0]
