"""Read a YAML mapping, and refuse a key that is given twice: PyYAML would keep the last."""

from pathlib import Path
from typing import Any

import yaml

from ..errors import UserError


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"{key.value} is set twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_mapping(file: Path) -> dict[str, Any]:
    try:
        data = yaml.load(file.read_bytes(), _Loader)
    except OSError as error:
        raise UserError(f"cannot read the config file {file}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        # Not str(error), which quotes the line: it may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(f"{file}, line {line}: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{file} is not YAML in UTF-8: {error}") from None
    if not isinstance(data, dict | None):
        raise UserError(f"{file}: expected lines of `key: value`")
    return data or {}
