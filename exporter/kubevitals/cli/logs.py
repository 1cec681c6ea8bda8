"""One line a record, as logfmt or JSON, on standard error."""

import json
import logging

from kubevitals.model.text import timestamp


class _Formatter(logging.Formatter):
    def __init__(self, style: str) -> None:
        super().__init__()
        self._as_json = style == "json"

    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": timestamp(record.created, "milliseconds"),
            "level": record.levelname.lower().replace("warning", "warn"),
            "msg": record.getMessage(),
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self._as_json:
            return json.dumps(fields)
        plain = ("time", "level")
        return " ".join(f"{key}={text if key in plain else json.dumps(text)}" for key, text in fields.items())


def set_up_logs(level: str, style: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(style))
    # Libraries stay at warnings: their debug output can hold URLs and headers.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("kubevitals").setLevel(level.upper().replace("WARN", "WARNING"))
    # Anyone who can reach our port could fill the log with malformed requests.
    logging.getLogger("aiohttp.server").addFilter(_is_our_fault)


def _is_our_fault(record: logging.LogRecord) -> bool:
    kind = record.exc_info[0] if record.exc_info else None
    return not (kind and (kind.__module__ == "aiohttp.http_exceptions" or issubclass(kind, ConnectionError)))
