import json
import logging

from hedgerow.runtime.logs import Formatter


def entry():
    try:
        raise ValueError('bad hunter"2')
    except ValueError as error:
        trace = ValueError, error, error.__traceback__
    fields = {"msg": "got %s\nFAKE", "args": ('hunter"2',), "exc_info": trace, "levelname": "INFO"}
    return logging.makeLogRecord(fields | {"path": '/hunter"2', "status": 200})


def test_a_json_line_has_its_fields_and_no_secret():
    line = Formatter(True, ['hunter"2', ""]).format(entry())
    assert "hunter" not in line
    assert json.loads(line).items() >= {"message": "got ***\nFAKE", "path": "/***", "status": 200}.items()


def test_text_cannot_forge_a_line():
    text = Formatter(False, ['hunter"2']).format(entry())
    assert "hunter" not in text
    assert "\nFAKE" not in text
